// A card's list of classes: the first few, more on request, and a box to find any by name.

const FIRST = 10;
const MORE = 50;

const plain = (text) => text.normalize("NFKD").replace(/\p{M}/gu, "").replace(/[\s_]+/g, " ").toLowerCase();

/** `draw` gets the items to show, each of which has a `label`. */
export function listClasses(element, items, draw) {
  const find = element.querySelector(".find");
  const [note, button] = element.querySelector(".more").children;
  let most = FIRST;

  function update() {
    const found = items.filter((item) => plain(item.label).includes(plain(find.value.trim())));
    const shown = found.slice(0, most);
    draw(shown);
    note.textContent = find.value.trim()
      ? `${found.length} of ${items.length} classes match.`
      : `Showing ${shown.length} of ${items.length} classes.`;
    button.hidden = shown.length === found.length;
  }

  find.placeholder = `Find one of ${items.length} classes`;
  find.hidden = note.parentElement.hidden = items.length <= FIRST;
  find.oninput = () => { most = FIRST; update(); };
  button.onclick = () => { most += MORE; update(); };
  update();
}
