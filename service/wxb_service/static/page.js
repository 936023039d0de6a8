// Getting an image from the person, and handing it to a card for each served model.

import { call, hasKey, json, setKey } from "./api.js";
import { Card, Outdated } from "./card.js";
import { FileProblem, Source } from "./source.js";

const MOST_RESTARTS = 3;

const byId = (id) => document.getElementById(id);

let chosen = null; // A promise of the Source.
let cards = [];
let showing = new AbortController();

/** Asks what is served each time, since models come and go. It ends whatever was under way. */
async function refresh(restarts = 0) {
  showing.abort();
  const { signal } = (showing = new AbortController());
  const escalate = (error) => signal.aborted || fail(error, restarts);
  const made = [];
  showProblem("");
  setBusy(chosen ? "Classifying…" : "Loading…");
  try {
    const source = await chosen;
    const served = await json(await call("models", { signal }));
    served.models.sort((a, b) => (b.name === served.default) - (a.name === served.default));
    for (const model of served.models) {
      made.push(new Card(model, signal, escalate));
      // One at a time, so that a large photo is in flight only once.
      await (source ? made.at(-1).classify(source) : made.at(-1).showClasses());
      signal.throwIfAborted();
    }
    restarts = 0;
    showCards(made, source ? `Results for ${source.name}` : "");
    byId("unlock").hidden = true;
    if (!made.length) showProblem("No model is being served.");
  } catch (error) {
    for (const card of made) card.discard();
    escalate(error);
  }
}

function fail(error, restarts) {
  const hasChanged = error instanceof Outdated || error.code === "unknown_model";
  if (hasChanged && restarts < MOST_RESTARTS) {
    showing.abort();
    setBusy("The model has changed. Asking again…");
    // The service's workers follow a new file a moment apart.
    const waiting = showing;
    return setTimeout(() => waiting === showing && refresh(restarts + 1), 300 * (restarts + 1));
  }
  showing.abort();
  showCards([], "");
  if (error instanceof FileProblem) chosen = null;
  if (error.status !== 401) return showProblem(hasChanged ? "The model keeps changing. Try again." : error.message);
  showProblem(hasKey() ? "That key was not accepted." : "");
  setKey("");
  byId("unlock").hidden = false;
  byId("key").focus();
}

function showCards(next, status) {
  for (const card of cards) card.discard();
  cards = next;
  byId("cards").replaceChildren(...cards.map((card) => card.element));
  byId("cards").setAttribute("aria-busy", false);
  byId("status").textContent = status;
}

function setBusy(status) {
  byId("cards").setAttribute("aria-busy", true);
  byId("status").textContent = status;
}

function showProblem(message) {
  Object.assign(byId("problem"), { textContent: message, hidden: !message });
}

function choose(files) {
  if (!files.length) return showProblem("That was not a file. Drop, paste or choose an image file.");
  if (files.length > 1) return showProblem(`Those are ${files.length} files, and this page takes one at a time. For many, use wxb predict.`);
  chosen = Source.of(files[0]);
  refresh();
}

byId("choose").onclick = () => byId("file").click();
byId("file").onchange = ({ target }) => {
  if (target.files.length) choose([...target.files]);
  target.value = "";
};
for (const button of byId("examples").querySelectorAll("button")) {
  button.onclick = () => {
    const { src } = button.firstElementChild;
    chosen = call(src).then(({ blob }) => Source.of(new File([blob], src.split("/").pop()), src));
    refresh();
  };
}
document.onpaste = ({ target, clipboardData }) => {
  if (clipboardData.files.length || !(target instanceof HTMLInputElement)) choose(clipboardData.files);
};
document.ondragover = (event) => {
  event.preventDefault();
  byId("drop").classList.add("over");
};
document.ondragleave = () => byId("drop").classList.remove("over");
document.ondrop = (event) => {
  event.preventDefault();
  byId("drop").classList.remove("over");
  choose(event.dataTransfer.files);
};
byId("unlock").onsubmit = (event) => {
  event.preventDefault();
  setKey(byId("key").value);
  refresh();
};

// Also on coming back to a page that the browser had kept.
window.onpageshow = () => refresh();
