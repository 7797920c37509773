// The report's table of photos: searching it, sorting it, and showing its thumbnails elsewhere.

const card = document.getElementById("preview");
const body = document.querySelector("#photos tbody");
const rows = [...body.rows];
const search = document.getElementById("search");

const thumbnailOf = (id) => document.querySelector(`#${id} img`)?.cloneNode() ?? "";

// Shows the photo of the row with this id beside the pointer. Without an id, it hides it.
function preview(id, event) {
  card.hidden = !id;
  if (!id) return;
  card.replaceChildren(thumbnailOf(id), document.querySelector(`#${id} bdi`).cloneNode(true));
  card.style.left = `${Math.min(event.x + 16, innerWidth - card.offsetWidth - 24)}px`;
  card.style.top = `${Math.min(event.y + 16, innerHeight - card.offsetHeight - 8)}px`;
}

function filter() {
  const words = search.value.toLowerCase();
  for (const row of rows) {
    const [, name, verdict] = row.cells;
    row.hidden = !`${name.textContent} ${verdict.textContent}`.toLowerCase().includes(words);
  }
}

// A second click reverses it. Empty cells come last either way.
function sortBy(heading) {
  const sign = heading.ariaSort === "ascending" ? -1 : 1;
  for (const each of heading.parentElement.cells) each.ariaSort = null;
  heading.ariaSort = sign > 0 ? "ascending" : "descending";
  const { compare } = new Intl.Collator("en", { numeric: true });
  const keyed = rows.map((row) => [row.cells[heading.cellIndex].textContent, row]);
  keyed.sort(([a], [b]) => !a - !b || sign * compare(a.replaceAll(",", ""), b.replaceAll(",", "")));
  body.append(...keyed.map(([, row]) => row));
}

search.oninput = filter;
for (const button of document.querySelectorAll("#photos th button")) {
  button.onclick = () => sortBy(button.parentElement);
}
// A link may lead to a row that the search hides.
window.onhashchange = () => {
  preview(null);
  search.value = "";
  filter();
  document.querySelector("tr:target")?.scrollIntoView({ block: "center" });
};
for (const graph of document.querySelectorAll("svg")) {
  graph.onpointermove = (event) => preview(event.target.closest("a")?.href.baseVal.slice(1), event);
  graph.onpointerleave = () => preview(null);
}
for (const advice of document.querySelectorAll("#advice li")) {
  const pictures = document.createElement("span");
  pictures.append(...[...advice.querySelectorAll("a")].map((a) => thumbnailOf(a.hash.slice(1))));
  advice.append(pictures);
}
