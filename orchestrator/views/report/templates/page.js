// The page can be read without this script. It sorts tables, opens tasks, and picks out arrows.
const collator = new Intl.Collator(undefined, { numeric: true });
const sortings = new Map(); // a table's column and order, by the id of what holds the table

function on(type, selector, handler) {
  document.addEventListener(type, (event) => {
    const element = event.target.closest?.(selector);
    if (element) handler(element, event);
  });
}

function compare(one, other) {
  if (one.dataset.sort !== undefined) return Number(one.dataset.sort) - Number(other.dataset.sort);
  return collator.compare(one.textContent.trim(), other.textContent.trim());
}

function arrange(table) {
  const sorting = sortings.get(table.closest("[id]").id);
  // A task has two rows, which its own <tbody> keeps together.
  const grouped = table.classList.contains("tasks");
  const items = grouped ? [...table.tBodies] : [...(table.tBodies[0]?.rows ?? [])];
  const cell = (item, column) => (grouped ? item.rows[0] : item).cells[column];
  [...table.tHead.rows[0].cells].forEach((heading, column) => {
    if (!heading.textContent) return;
    // On a narrow screen there are no columns, so each cell shows its heading.
    for (const item of items) cell(item, column).dataset.heading = heading.textContent;
    if (!heading.querySelector("button")) {
      heading.replaceChildren(Object.assign(document.createElement("button"), { textContent: heading.textContent }));
    }
    heading.ariaSort = sorting?.column === column ? sorting.order : null;
  });
  if (!sorting) return;
  const sign = sorting.order === "ascending" ? 1 : -1;
  items.sort((one, other) => sign * compare(cell(one, sorting.column), cell(other, sorting.column)));
  (grouped ? table : table.tBodies[0]).append(...items);
}
document.querySelectorAll("table").forEach(arrange);

on("click", "th button", ({ parentElement: heading }) => {
  const first = heading.classList.contains("number") ? "descending" : "ascending";
  const reversed = heading.ariaSort === "ascending" ? "descending" : "ascending";
  sortings.set(heading.closest("[id]").id, { column: heading.cellIndex, order: heading.ariaSort ? reversed : first });
  arrange(heading.closest("table"));
});

function openLinkedTask() {
  document.querySelector("tbody:target details")?.setAttribute("open", "");
}
addEventListener("hashchange", openLinkedTask);
openLinkedTask();

on("click", "#open-all", () => {
  const tasks = [...document.querySelectorAll(".more > td > details")];
  const open = tasks.some((task) => !task.open);
  for (const task of tasks) task.open = open;
});

for (const [type, picked] of Object.entries({ pointerover: true, focusin: true, pointerout: false, focusout: false })) {
  on(type, ".node", (node) => {
    for (const arrow of document.querySelectorAll(`.arrow.${node.hash.slice(1)}`)) {
      arrow.classList.toggle("picked", picked);
    }
  });
}
