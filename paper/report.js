// Text from data or models only ever reaches the page through `append` and `textContent`.
const behind = JSON.parse(document.getElementById("items").textContent);
const dialog = document.querySelector("dialog");

function element(tag, className, ...children) {
  const made = document.createElement(tag);
  made.className = className;
  made.append(...children);
  return made;
}

// Numbers sort by their value, and cells without one come last in either direction.
function sortBy(table, heading) {
  const direction = heading.ariaSort === "descending" ? 1 : -1;
  for (const other of heading.parentNode.cells) other.ariaSort = null;
  heading.ariaSort = direction > 0 ? "ascending" : "descending";
  const text = (row) => row.cells[heading.cellIndex].textContent.trim();
  const value = (row) => parseFloat(text(row).replace(/,(?=\d)/g, ""));
  const rows = [...table.tBodies[0].rows].sort(
    (a, b) =>
      isNaN(value(a)) - isNaN(value(b)) ||
      direction * (value(a) - value(b) || text(a).localeCompare(text(b))),
  );
  table.tBodies[0].append(...rows);
}

function keepMatching(entries, typed) {
  const words = typed.toLowerCase().split(/\s+/);
  for (const entry of entries) {
    const text = (entry.querySelector("summary") ?? entry).textContent.toLowerCase();
    entry.hidden = !words.every((word) => text.includes(word));
  }
}

function showItems(study, cell) {
  const { title, total, wrong, items } = behind[study].cells[cell];
  const cut = items.length < total ? ` These are the first ${items.length}.` : "";
  dialog.querySelector("h3").textContent = title;
  dialog.querySelector(".count").textContent = `${total} item${total === 1 ? "" : "s"}, of which ${wrong} went wrong.${cut}`;
  const entries = items.map(({ id, asked, faults, turns }) => {
    const action = `${id}: ${asked ? "asked" : "did not ask"} `;
    const entry = element("details", faults ? "wrong" : "right");
    entry.append(element("summary", "", action, element("span", "faults", faults)));
    for (const [role, text] of turns) {
      const said = element("div", "", behind[study].texts[text]);
      entry.append(element("div", "turn", element("b", "", role), said));
    }
    return entry;
  });
  dialog.querySelector(".entries").replaceChildren(...entries);
  showOnlyErrors();
  dialog.showModal();
}

function showOnlyErrors() {
  const only = dialog.querySelector("input").checked;
  for (const entry of dialog.querySelectorAll(".right")) entry.hidden = only;
}

for (const table of document.querySelectorAll("table")) {
  for (const heading of table.tHead.rows[0].cells) {
    heading.querySelector("button").addEventListener("click", () => sortBy(table, heading));
  }
}
for (const filter of document.querySelectorAll("input[type=search]")) {
  const entries = filter.parentNode.querySelectorAll("tbody tr, .claim");
  filter.addEventListener("input", () => keepMatching(entries, filter.value));
}
for (const button of document.querySelectorAll("button.items")) {
  button.addEventListener("click", () => showItems(button.dataset.study, button.dataset.cell));
}
dialog.querySelector("input").addEventListener("change", showOnlyErrors);
