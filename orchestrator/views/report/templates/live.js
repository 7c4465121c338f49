// Only the served page has this script. It follows the run, and sends comments, answers and approvals.
const page = document.querySelector("#page");
const notice = document.querySelector("#notice");
const offline = document.querySelector("#offline");
const commentForm = document.querySelector("#comment");
const commentBox = commentForm.querySelector("textarea");

// Following the run.

// An element with `data-fixed` never changes, so the server sends its content only once.
const keyOf = (node) => node.id || node.dataset?.fixed || node.dataset?.key;

// Makes `shown` equal to `fresh` in place, so that focus, typed text and what is open or scrolled all stay.
function update(shown, fresh) {
  if (shown.dataset?.fixed || shown.isEqualNode(fresh)) return;
  if (shown.nodeType !== Node.ELEMENT_NODE) {
    shown.data = fresh.data;
    return;
  }
  for (const name of new Set([...shown.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (name === "open" || value === shown.getAttribute(name)) continue;
    if (value === null) shown.removeAttribute(name);
    else shown.setAttribute(name, value);
  }
  const unused = Map.groupBy(shown.childNodes, (node) => keyOf(node) || node.nodeName);
  const children = [...fresh.childNodes].map((child) => {
    const match = unused.get(keyOf(child) || child.nodeName)?.shift();
    if (match) update(match, child);
    return match ?? child;
  });
  for (const node of [...unused.values()].flat()) node.remove();
  children.forEach((child, index) => {
    // Moving an element takes the focus from it, so those without a key make way for those with one.
    const staysHere = keyOf(child) && child.parentNode === shown;
    while (staysHere && !keyOf(shown.childNodes[index])) shown.childNodes[index].remove();
    if (shown.childNodes[index] !== child) shown.insertBefore(child, shown.childNodes[index] ?? null);
  });
}

// Returns a function that scrolls back to what the user was reading, however much was added above it.
function rememberPlace() {
  const places = [];
  let element = scrollY ? document.elementFromPoint(innerWidth / 2, innerHeight / 3) : null;
  for (; element; element = element.parentElement) places.push([element, element.getBoundingClientRect().top]);
  return () => {
    const [element, top] = places.find(([each]) => each.isConnected) ?? [];
    const moved = element ? element.getBoundingClientRect().top - top : 0;
    if (Math.abs(moved) >= 1) scrollBy(0, moved);
  };
}

async function fetchUpdate() {
  const held = new Map([...page.querySelectorAll("[data-fixed]")].map((each) => [each.dataset.fixed, each]));
  const { cycle, version } = page.dataset;
  const html = await post("api/page", { cycle, version, held: [...held.keys()] });
  if (!html) return;
  const fresh = new DOMParser().parseFromString(html, "text/html");
  fresh.querySelectorAll("table").forEach(arrange);
  const restorePlace = rememberPlace();
  update(page, fresh.querySelector("#page"));
  for (const each of page.querySelectorAll("[data-fixed]:empty")) each.replaceWith(held.get(each.dataset.fixed) ?? each);
  restorePlace();
  document.title = fresh.title;
  describeComment();
}

let refreshing = Promise.resolve();
function refresh() {
  refreshing = refreshing.then(fetchUpdate).then(
    () => (offline.textContent = ""),
    (error) => (offline.textContent = `This page is no longer updated. ${error.message}`),
  );
  return refreshing.then(noteWhatIsAsked);
}

async function follow() {
  const began = performance.now();
  await refresh();
  // A large page is fetched less often, and so is one in a hidden tab, whose title still tells of a question.
  setTimeout(follow, Math.max(document.hidden ? 10_000 : 1000, 4 * (performance.now() - began)));
}
setTimeout(follow, 1000);

// Sending.

const isSending = () => document.body.ariaBusy === "true";

// Returns whether the server accepted it. `holder` shows a refusal.
async function send(holder, action) {
  if (isSending()) return false;
  document.body.ariaBusy = "true";
  const refusal = holder.querySelector("[role=alert]");
  refusal?.replaceChildren();
  const { cycle, cycleId } = page.dataset;
  const [accepted, message] = await post("api/action", { cycle, cycle_id: cycleId, ...action }).then(
    (text) => [true, text],
    (error) => [false, error.message],
  );
  await refresh();
  document.body.ariaBusy = null;
  (!accepted && refusal?.isConnected ? refusal : notice).textContent = message;
  setTimeout(() => notice.textContent === message && notice.replaceChildren(), 5000 + 60 * message.length);
  return accepted;
}

// A reply is for the text that its form first showed. If an update has changed that, the server refuses it once.
function noteWhatIsAsked() {
  const form = document.querySelector("#reply");
  if (form) form.seen ??= form.dataset.digest;
}
noteWhatIsAsked();

on("submit", "#reply", async (form, event) => {
  event.preventDefault();
  if (isSending()) return;
  const box = form.querySelector("textarea");
  const { value: command, dataset } = event.submitter;
  if (await send(form, { command, text: dataset.text ?? box?.value ?? "", seen: form.seen })) form.reset();
  form.seen = form.dataset.digest;
});

on("click", "#resume", (button) => send(button, { command: "resume" }));

on("keydown", "textarea", (box, event) => {
  if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) box.form.querySelector(".sends-text").click();
});

addEventListener("beforeunload", (event) => {
  if ([...document.querySelectorAll("textarea")].some((box) => box.value.trim())) event.preventDefault();
});

// Comments. The form is outside the part of the page that is updated, so no update can lose what is typed in it.

const BUTTONS = { tell: "Send to its agent", retry: "Retry with this note", revise: "Have this changed" };
const EFFECTS = {
  tell: "The task has not landed, so its agent and its reviewer get your note.",
  retry: "The task is blocked, so a new agent takes it up with your note.",
  revise: "This becomes a new task, which is checked and reviewed like the others.",
};
let subject = null; // what the open form is about

function openComment(element, line) {
  closeComment();
  const task = element.closest("[data-task]")?.dataset.task ?? "";
  subject = { element, task, line, cycle_id: page.dataset.cycleId };
  const place = line && `${line.path}, ${line.removed ? "removed line" : "line"} ${line.number}`;
  commentForm.querySelector("label").textContent = place ?? (task ? `Task ${task}` : "The branch");
  commentForm.querySelector("code").textContent = line?.code.trim() ?? "";
  commentForm.querySelector("[role=alert]").textContent = "";
  element.classList.add("chosen");
  describeComment();
  commentForm.hidden = false;
  commentBox.focus();
  const covered = element.getBoundingClientRect().bottom - commentForm.getBoundingClientRect().top;
  if (covered > -16) scrollBy(0, covered + 16);
}

// What a comment does changes when its task lands.
function describeComment() {
  if (!subject) return;
  const task = page.querySelector(`tbody[data-task="${CSS.escape(subject.task)}"]`);
  const command = task?.dataset.command ?? "revise";
  commentForm.querySelector(".sends-text").textContent = BUTTONS[command];
  commentForm.querySelector(".note").textContent = EFFECTS[command];
}

function closeComment() {
  subject?.element.classList.remove("chosen");
  subject?.element.focus({ preventScroll: true });
  subject = null;
  commentForm.hidden = true;
}

function commentOnLine(row) {
  const path = row.closest(".file").dataset.key;
  row.tabIndex = -1;
  openComment(row, { path, number: parseInt(row.dataset.line), removed: row.matches("del"), code: row.textContent });
}

on("click", "[data-command] [data-line]", (row) => getSelection().isCollapsed && commentOnLine(row));
on("click", ".opens-comment", (button) => openComment(button));
on("click", "#cancel", closeComment);
on("keydown", "#comment", (_, event) => event.key === "Escape" && closeComment());

// A diff is one stop of the Tab key. The arrow keys pick a line in it.
on("keydown", "[data-command] .diff", (diff, event) => {
  const rows = [...diff.querySelectorAll("[data-line]")];
  const at = rows.indexOf(event.target);
  const row = rows[{ ArrowDown: at + 1, ArrowUp: at - 1, Enter: Math.max(at, 0) }[event.key]];
  if (!row) return;
  event.preventDefault();
  row.tabIndex = -1;
  row.focus();
  if (event.key === "Enter") commentOnLine(row);
});

on("submit", "#comment", async (form, event) => {
  event.preventDefault();
  const { element, ...about } = subject;
  const text = commentBox.value;
  if (!(await send(form, { command: "comment", text, ...about }))) return;
  if (about.line) element.after(Object.assign(document.createElement("p"), { className: "sent", textContent: text }));
  if (commentBox.value !== text) return; // the user has begun the next comment
  form.reset();
  closeComment();
});
