// One model's card. It shows one version of that model, and users' text only goes into text nodes.

import { call, curlLine, json, modelPath } from "./api.js";
import { listClasses } from "./classes.js";
import { FileProblem } from "./source.js";

const WEIGHTS = { pixels: "Template", patches: "Top filters" };

const copyOf = (id) => document.getElementById(id).content.firstElementChild.cloneNode(true);
const percent = (share) => `${(100 * share).toFixed(1)}%`;

/** The model has been replaced since the card was made. */
export class Outdated extends Error {}

/** Whether an error is one for the page as a whole, and not for one card. */
export const concernsThePage = (error) =>
  error instanceof Outdated || error instanceof FileProblem || error.status === 401 || error.code === "unknown_model";

export class Card {
  /** `signal` ends the card's requests. `escalate` gets errors that concern the page. */
  constructor(model, signal, escalate) {
    Object.assign(this, { model, signal, escalate, element: copyOf("card"), urls: [] });
    const [height, width] = model.shape;
    this.element.style.setProperty("--shape", `${width} / ${height}`);
    this.element.style.setProperty("--names", model.labels.some((label) => label.length > 14) ? "58%" : "30%");
    this.part("name").textContent = model.name;
    this.part("about").textContent = about(model);
    this.part("weights").hidden = !WEIGHTS[model.features];
    this.part("weights figcaption").textContent = WEIGHTS[model.features];
  }

  part(name) {
    return this.element.querySelector(`.${name}`);
  }

  /** Before any image is chosen, the card shows the classes, and their templates if they have any. */
  showClasses() {
    const tiles = new Map();
    const tile = ({ label }) => {
      if (!tiles.has(label)) tiles.set(label, this.tile(label));
      return tiles.get(label);
    };
    const items = this.model.labels.map((label) => ({ label }));
    listClasses(this.part("classes"), items, (shown) => this.part("gallery").replaceChildren(...shown.map(tile)));
  }

  tile(label) {
    const tile = copyOf("tile");
    const [image, name] = tile.children;
    setName(name, label);
    if (!WEIGHTS[this.model.features]) image.remove();
    else this.template(label, this.signal).then((url) => { image.src = url; }, (error) => this.report(error, "trouble"));
    return tile;
  }

  async classify(source) {
    try {
      this.seen = this.current(await source.previewFor(this.model, this.signal)).blob;
      const answer = this.current(await json(await call(modelPath(this.model, "predict"), { body: this.seen, signal: this.signal })));
      this.showAnswer(answer, source);
      await this.explain(answer.label);
    } catch (error) {
      if (concernsThePage(error)) throw error;
      this.part("classes").hidden = true;
      this.report(error, "problem");
    }
  }

  showAnswer({ label, verdict = "", classes }, source) {
    const isScore = classes[0].probability === undefined;
    setName(this.part("label"), label);
    this.part("figure").textContent = `${isScore ? "score " : ""}${figure(classes[0])}`;
    this.part("verdict").textContent = verdict;
    if (verdict) this.part("verdict").classList.add(verdict);
    this.part("meaning").textContent = meaning(verdict, this.model.meta.decision);
    this.part("scale").textContent = `${isScore ? "Scores, not probabilities" : "Probabilities"}. Pick a class to see why.`;
    const seen = this.urlOf(this.seen);
    for (const image of this.element.querySelectorAll(".seen")) image.src = seen;
    this.part("curl").textContent = curlLine(modelPath(this.model, "predict?top_k=3"), source);
    this.part("copy").onclick = () => copy(this.part("curl"), this.part("copy"));

    const range = [Math.min(0, classes.at(-1).score), Math.max(0, classes[0].score)];
    listClasses(this.part("classes"), classes, (shown) => {
      this.part("bars").replaceChildren(...shown.map((each) => this.bar(each, range)));
      this.markExplained();
    });
    this.part("answer").hidden = this.part("shell").hidden = false;
  }

  bar(shown, [low, high]) {
    const row = copyOf("bar");
    const [start, length] = shown.probability === undefined
      ? [Math.min(0, shown.score) - low, Math.abs(shown.score)].map((part) => part / (high - low || 1))
      : [0, shown.probability];
    setName(row.querySelector(".class"), shown.label);
    row.querySelector(".value").textContent = figure(shown);
    Object.assign(row.querySelector(".fill").style, { left: `${100 * start}%`, width: `${100 * length}%` });
    row.firstElementChild.onclick = () => this.explain(shown.label).catch(this.escalate);
    return row;
  }

  /** Both pictures change together, or neither does. A later click ends an earlier one's requests. */
  async explain(label) {
    this.explaining?.abort();
    const signal = AbortSignal.any([this.signal, (this.explaining = new AbortController()).signal]);
    const path = modelPath(this.model, `explain?${new URLSearchParams({ label, format: "png" })}`);
    this.markExplained(label);
    try {
      const [heat, template] = await Promise.all([
        call(path, { body: this.seen, signal }).then((answer) => this.urlOf(this.current(answer).blob)),
        WEIGHTS[this.model.features] && this.template(label, signal),
      ]);
      signal.throwIfAborted();
      this.part("heat").src = heat;
      if (template) this.part("template").src = template;
      this.explained = label;
      this.part("trouble").hidden = true;
    } catch (error) {
      if (signal.aborted) return;
      if (error.code === "unknown_label") throw new Outdated();
      if (concernsThePage(error)) throw error;
      this.report(error, "trouble");
    }
    this.markExplained(null);
  }

  /** The pressed bar is the one whose pictures are shown or, while they load, the one asked for. */
  markExplained(loading = this.loading) {
    this.loading = loading;
    for (const button of this.part("bars").querySelectorAll("button")) {
      button.setAttribute("aria-pressed", button.firstElementChild.textContent === (loading ?? this.explained));
    }
    for (const name of ["template", "heat"]) this.part(name).closest("figure").setAttribute("aria-busy", loading != null);
  }

  /** Fetched, not linked, since an <img> cannot send the API key. */
  async template(label, signal) {
    const path = modelPath(this.model, `templates.png?${new URLSearchParams({ label })}`);
    return this.urlOf(this.current(await call(path, { signal })).blob);
  }

  current(answer) {
    if (answer.version && answer.version !== this.model.version) throw new Outdated();
    return answer;
  }

  report(error, place) {
    if (this.signal.aborted) return;
    if (concernsThePage(error)) return this.escalate(error);
    Object.assign(this.part(place), { textContent: error.message, hidden: false });
  }

  urlOf(blob) {
    this.urls.push(URL.createObjectURL(blob));
    return this.urls.at(-1);
  }

  discard() {
    for (const url of this.urls) URL.revokeObjectURL(url);
  }
}

/** As text, which may break after an underscore. */
function setName(element, name) {
  element.replaceChildren(...name.split(/(?<=_)(?!_)/).flatMap((part) => [part, document.createElement("wbr")]));
}

function about({ loss, features, labels, version, meta }) {
  const [part, name] = meta.accuracy?.test === undefined ? ["validation", "held-out"] : ["test", "test"];
  const [accuracy, interval] = [meta.accuracy?.[part], meta.interval?.[part]];
  const span = interval ? ` (${(100 * interval[0]).toFixed(1)}–${percent(interval[1])})` : "";
  const measured = accuracy === undefined ? [] : [`${percent(accuracy)} ${name} accuracy${span}`];
  return [`${loss} on ${features}`, `${labels.length} classes`, ...measured, `version ${version}`].join(" · ");
}

function meaning(verdict, decision) {
  if (verdict === "sure") return `At most ${+(100 * decision.max_error).toPrecision(3)}% of such answers are wrong.`;
  if (verdict === "unfamiliar") return "It looks like none of the training images, so do not trust the label.";
  if (verdict !== "ambiguous") return "";
  return decision.least_confidence === null
    ? "This model is never sure: its held-out answers were too few, or too often wrong."
    : "It looks like the training images, but is too close to call.";
}

function figure({ score, probability }) {
  return probability === undefined ? score.toFixed(2) : percent(probability);
}

async function copy(element, button) {
  getSelection().selectAllChildren(element);
  // The clipboard's own interface is missing on plain HTTP, other than on localhost.
  const copied = await navigator.clipboard?.writeText(element.textContent).then(() => true, () => false);
  button.textContent = copied || document.execCommand("copy") ? "Copied" : "Selected";
  button.focus();
  setTimeout(() => { button.textContent = "Copy"; }, 2000);
}
