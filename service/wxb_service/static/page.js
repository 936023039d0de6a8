// Getting an image from the person, and handing it to a card for each served model.

import { call, setKey } from "./api.js";
import { Card } from "./card.js";

const byId = (id) => document.getElementById(id);

let chosen = null;
let turn = 0;

/** Asks what is served each time, since models come and go. New cards replace the old at once. */
async function refresh() {
  const mine = ++turn;
  const file = chosen;
  byId("status").textContent = file ? `Classifying ${file.name}…` : "";
  try {
    const served = await (await call("models")).json();
    served.models.sort((a, b) => (b.name === served.default) - (a.name === served.default));
    const cards = served.models.map((model) => new Card(model));
    await Promise.all(cards.map((card) => file ? card.classify(file) : card.showSheet()));
    if (mine !== turn) return;
    for (const image of byId("cards").querySelectorAll("img")) URL.revokeObjectURL(image.src);
    byId("cards").replaceChildren(...cards.map((card) => card.element));
    byId("status").textContent = file ? `Results for ${file.name}` : "";
    byId("unlock").hidden = true;
    showProblem(cards.length ? "" : "No model is being served.");
  } catch (error) {
    byId("cards").replaceChildren();
    byId("status").textContent = "";
    if (error.status !== 401) return showProblem(error.message);
    showProblem(byId("key").value ? "That key was not accepted." : "");
    byId("unlock").hidden = false;
    byId("key").focus();
  }
}

function showProblem(message) {
  byId("problem").textContent = message;
  byId("problem").hidden = !message;
}

function choose(file) {
  if (!file) return showProblem("That was not a file. Drop, paste or choose an image file.");
  chosen = file;
  refresh();
}

byId("choose").onclick = () => byId("file").click();
byId("file").onchange = ({ target }) => {
  if (target.files.length) choose(target.files[0]);
  target.value = "";
};
for (const button of byId("examples").querySelectorAll("button")) {
  button.onclick = async () => {
    const { src } = button.firstElementChild;
    try {
      choose(new File([await (await call(src)).blob()], src.split("/").pop()));
    } catch (error) {
      showProblem(error.message);
    }
  };
}
document.onpaste = ({ target, clipboardData }) => {
  if (target !== byId("key")) choose(clipboardData.files[0]);
};
document.ondragover = (event) => {
  event.preventDefault();
  byId("drop").classList.add("over");
};
document.ondragleave = () => byId("drop").classList.remove("over");
document.ondrop = (event) => {
  event.preventDefault();
  byId("drop").classList.remove("over");
  choose(event.dataTransfer.files[0]);
};
byId("unlock").onsubmit = (event) => {
  event.preventDefault();
  setKey(byId("key").value);
  refresh();
};

refresh();
