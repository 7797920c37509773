// The report's table of photos: searching it, sorting it, and showing its thumbnails elsewhere.

const previewBox = document.getElementById("preview");
const tableBody = document.querySelector("#photos tbody");
const rows = [...tableBody.rows];
const search = document.getElementById("search");

const thumbnailOf = (id) => document.querySelector(`#${id} img`)?.cloneNode() ?? "";

// Shows the photo of the row with this id beside the pointer. Without an id, hides the preview.
function preview(id, event) {
  previewBox.hidden = !id;
  if (!id) return;
  const name = document.querySelector(`#${id} bdi`).cloneNode(true);
  previewBox.replaceChildren(thumbnailOf(id), name);
  previewBox.style.left = `${Math.min(event.x + 16, innerWidth - previewBox.offsetWidth - 24)}px`;
  previewBox.style.top = `${Math.min(event.y + 16, innerHeight - previewBox.offsetHeight - 8)}px`;
}

function filter() {
  const query = search.value.toLowerCase();
  for (const row of rows) {
    const [, name, verdict] = row.cells;
    row.hidden = !`${name.textContent} ${verdict.textContent}`.toLowerCase().includes(query);
  }
}

// Sorts by a column. A second click reverses the order. Empty cells come last either way.
function sortBy(heading) {
  const sign = heading.ariaSort === "ascending" ? -1 : 1;
  for (const each of heading.parentElement.cells) each.ariaSort = null;
  heading.ariaSort = sign > 0 ? "ascending" : "descending";
  const { compare } = new Intl.Collator("en", { numeric: true });
  const keyed = rows.map((row) => [row.cells[heading.cellIndex].textContent, row]);
  keyed.sort(([a], [b]) => {
    if (a && b) return sign * compare(a.replaceAll(",", ""), b.replaceAll(",", ""));
    if (a) return -1;
    return b ? 1 : 0;
  });
  tableBody.append(...keyed.map(([, row]) => row));
}

search.oninput = filter;
for (const button of document.querySelectorAll("#photos th button")) {
  button.onclick = () => sortBy(button.parentElement);
}
// Following a link clears the search, which might hide the linked row.
window.onhashchange = () => {
  preview(null);
  search.value = "";
  filter();
  document.querySelector("tr:target")?.scrollIntoView({ block: "center" });
};
// Pointing at a dot of the view graph previews its photo.
for (const graph of document.querySelectorAll("svg")) {
  graph.onpointermove = (event) => preview(event.target.closest("a")?.href.baseVal.slice(1), event);
  graph.onpointerleave = () => preview(null);
}
// Each piece of advice shows the photos that it names.
for (const advice of document.querySelectorAll("#advice li")) {
  const pictures = document.createElement("span");
  pictures.append(...[...advice.querySelectorAll("a")].map((a) => thumbnailOf(a.hash.slice(1))));
  advice.append(pictures);
}
