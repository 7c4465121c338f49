// Loaded into the OpenCode servers that orchestrate starts. It decides nothing: each hook asks the Python
// process that started the server, and fails if that does not answer.
const ask = async (body) => {
  const response = await fetch(`http://guard/${process.env.ORCHESTRATE_GUARD_TOKEN}`, {
    unix: process.env.ORCHESTRATE_GUARD,
    method: "POST",
    body: JSON.stringify(body),
    timeout: false,
  })
  const answer = await response.json()
  if (answer.refuse) throw new Error(answer.refuse)
  return answer
}

const masked = async (text) => (await ask({ hook: "output", text })).text

const reportCommand = async (session, tool, args, output) => {
  if (tool === "bash" || tool === "shell") await ask({ hook: "ran", session, command: args?.command, output })
}

// OpenCode's own notice of a retry has no headers, and it sends none while tool arguments or pings arrive.
// So each response of a provider passes through here first.
const ACTIVITY_MILLISECONDS = 1000
const MAX_BODY_CHARACTERS = 100_000
const RETRY_MESSAGE = "Service unavailable: orchestrate is waiting for the provider."

const activityReporter = (session) => {
  let reportedAt = Date.now()
  return () => {
    if (Date.now() - reportedAt < ACTIVITY_MILLISECONDS) return
    reportedAt = Date.now()
    ask({ hook: "activity", session }).catch(() => {}) // the next request is refused if Python is gone
  }
}

const watched = async (session, response) => {
  if (response.status < 400) {
    if (!response.body) return response
    const report = activityReporter(session)
    const transform = (chunk, stream) => {
      report()
      stream.enqueue(chunk)
    }
    return new Response(response.body.pipeThrough(new TransformStream({ transform })), response)
  }
  const body = await response.text()
  const error = { status: response.status, headers: Object.fromEntries(response.headers) }
  const { retry } = await ask({ hook: "error", session, ...error, body: body.slice(0, MAX_BODY_CHARACTERS) })
  if (!retry) return new Response(body, response)
  // Given the real error, OpenCode might sleep for an hour, give up, or take it for a full context.
  return Response.json(
    { type: "error", message: RETRY_MESSAGE, error: { type: "api_error", message: RETRY_MESSAGE } },
    { status: 503, headers: { "retry-after-ms": "50" } },
  )
}

// 1.x has no hook for responses, but its model requests use the global fetch and name their session.
const SESSION_HEADERS = ["x-opencode-session-id", "x-session-id", "x-session-affinity", "x-opencode-session"]
let isWatchingFetch = false

const watchFetch = () => {
  if (isWatchingFetch) return
  isWatchingFetch = true
  const realFetch = globalThis.fetch
  const watchedFetch = async (input, init) => {
    const headers = new Headers(init?.headers ?? input?.headers)
    const session = SESSION_HEADERS.map((name) => headers.get(name)).find(Boolean)
    const response = await realFetch(input, init)
    return session ? watched(session, response) : response
  }
  globalThis.fetch = Object.assign(watchedFetch, realFetch)
}

// Claude caches whole blocks of a prompt. 1.x sends one block, which ends with the worktree's path, so no two
// tasks would share it. Other models cache any shared start, and some accept only one block.
const splitAfterRolePrompt = (system, model) => {
  const end = system[0].lastIndexOf("\nYou are powered by the model")
  if (end > 0 && /claude|anthropic/.test(`${model.api.id} ${model.api.npm}`))
    system.splice(0, 1, system[0].slice(0, end), system[0].slice(end + 1))
}

// 2.x recommends a temporary folder and a tool that our agents may not use.
const MISLEADING_ADVICE = /^ *(Prefer .* over generic system temporary|When you create a worktree outside).*\n?/gm
const withoutMisleadingAdvice = (system) =>
  system.map((part) => ({ ...part, text: part.text.replace(MISLEADING_ADVICE, "") })).filter((part) => part.text)

export default {
  id: "orchestrate-guard",

  // OpenCode 1.x
  server: async ({ directory }) => {
    const { masks, lean, descriptions } = await ask({ hook: "hello", directory })
    watchFetch()
    return {
      "chat.params": async ({ sessionID }) => void (await ask({ hook: "request", session: sessionID })),
      "experimental.chat.system.transform": async ({ model }, { system }) => {
        if (lean) splitAfterRolePrompt(system, model)
      },
      "tool.definition": async ({ toolID }, tool) => {
        tool.description = descriptions[toolID] ?? tool.description
      },
      "tool.execute.before": async ({ sessionID, tool }, { args }) =>
        void (await ask({ hook: "tool", session: sessionID, tool, args })),
      "tool.execute.after": async ({ sessionID, tool, args }, result) => {
        await reportCommand(sessionID, tool, args, result?.output)
        if (masks && typeof result?.output === "string") result.output = await masked(result.output)
      },
    }
  },

  // OpenCode 2.x
  setup: async (context) => {
    if (!context.session?.hook) return
    const { masks, lean, descriptions, hidden } = await ask({ hook: "hello", directory: context.location.directory })
    await context.session.hook("context", async ({ system, tools }) => {
      if (lean) system.splice(0, system.length, ...withoutMisleadingAdvice(system))
      for (const name of hidden) delete tools[name]
      for (const [name, tool] of Object.entries(tools)) tool.description = descriptions[name] ?? tool.description
    })
    await context.session.hook("model.request", async ({ sessionID }) =>
      void (await ask({ hook: "request", session: sessionID })))
    await context.session.hook("http.response", async (event) => {
      event.response = await watched(event.sessionID, event.response)
    })
    const reporters = new Map() // 2.x reaches some providers by WebSocket, where there is no HTTP response
    await context.session.hook("experimental.ws.receive", async ({ sessionID }) => {
      if (!reporters.has(sessionID)) reporters.set(sessionID, activityReporter(sessionID))
      reporters.get(sessionID)()
    })
    await context.tool.hook("execute.before", async ({ sessionID, tool, input }) =>
      void (await ask({ hook: "tool", session: sessionID, tool, args: input })))
    await context.tool.hook("execute.after", async ({ sessionID, tool, input, result }) => {
      if (!result) return
      const texts = Array.isArray(result.content) ? result.content.map((part) => part.text) : [result.content]
      await reportCommand(sessionID, tool, input, texts.join("\n"))
      if (!masks) return
      if (typeof result.content === "string") result.content = await masked(result.content)
      else for (const part of result.content ?? []) if (part.type === "text") part.text = await masked(part.text)
    })
  },
}
