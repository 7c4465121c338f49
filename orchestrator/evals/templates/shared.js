const all = (selector) => [...document.querySelectorAll(selector)]
const served = document.querySelector("main").dataset.served === "true"

function say(text, isBad = false) {
  const status = document.querySelector("[role=status]")
  status.textContent = text
  status.classList.toggle("warning", isBad)
}

let warnOnLeaving = false
addEventListener("beforeunload", (event) => warnOnLeaving && event.preventDefault())

function download(name, value) {
  const file = new Blob([toJson(value)], { type: "application/json" })
  Object.assign(document.createElement("a"), { href: URL.createObjectURL(file), download: name }).click()
  warnOnLeaving = false
}
