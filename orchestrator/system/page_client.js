// Half of a surrogate pair can be pasted into a page, but no file can hold it.
const toJson = (value) => JSON.stringify(value, (_, each) => each?.toWellFormed?.() ?? each, 2) + "\n"

// The path is relative, so that the request carries the secret in the page's address.
async function post(path, value, keepalive = false) {
  const request = { method: "POST", headers: { "content-type": "application/json" }, body: toJson(value), keepalive }
  const response = await fetch(path, request).catch(() => null)
  if (!response || response.status === 403) throw new Error("The server of this page has ended.")
  const text = await response.text()
  if (!response.ok) throw new Error(text)
  return text
}
