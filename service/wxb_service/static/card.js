// One model's card. Users' text only ever goes into textContent.

import { call, curlLine, modelPath } from "./api.js";

const MOST_BARS = 10;

const copyOf = (id) => document.getElementById(id).content.firstElementChild.cloneNode(true);

export class Card {
  constructor(model) {
    this.model = model;
    this.element = copyOf("card");
    this.requests = new WeakMap();
    this.part("name").textContent = model.name;
    const tested = model.meta.accuracy?.test;
    this.part("about").textContent = [
      `${model.loss} on ${model.features}`,
      tested ? `${(100 * tested).toFixed(1)}% test accuracy` : `${model.labels.length} classes`,
    ].join(" · ");
  }

  part(name) {
    return this.element.querySelector(`.${name}`);
  }

  /** Before any image is chosen, the card shows what the model has learnt. */
  showSheet() {
    return this.report(() => this.picture("sheet", "templates.png"));
  }

  classify(file) {
    this.part("sheet").hidden = true;
    return this.report(async () => {
      const path = modelPath(this.model, `predict?top_k=${MOST_BARS}`);
      const answer = await (await call(path, file)).json();
      const [best] = answer.classes;
      const isScore = best.probability === undefined;
      this.part("label").textContent = answer.label;
      this.part("sureness").textContent = isScore ? `score ${figure(best)}` : figure(best);
      this.part("scale").textContent =
        `${isScore ? "Scores, not probabilities" : "Probabilities"}. Pick one to see why.`;
      this.part("curl").textContent = curlLine(path, file);
      this.drawBars(answer.classes, file);
      await Promise.all([this.picture("seen", "preview", file), this.explain(answer.label, file)]);
      this.part("answer").hidden = false;
    });
  }

  drawBars(classes, file) {
    const scores = classes.map((each) => each.score);
    const low = Math.min(0, ...scores);
    const range = Math.max(0, ...scores) - low || 1;
    this.part("bars").replaceChildren(...classes.map((each) => {
      const row = copyOf("bar");
      const [start, length] = each.probability === undefined
        ? [(Math.min(0, each.score) - low) / range, Math.abs(each.score) / range]
        : [0, each.probability];
      row.querySelector(".class").textContent = row.title = each.label;
      row.querySelector(".value").textContent = figure(each);
      Object.assign(row.querySelector(".fill").style, { left: `${100 * start}%`, width: `${100 * length}%` });
      row.firstElementChild.onclick = () => this.report(() => this.explain(each.label, file));
      return row;
    }));
  }

  explain(label, file) {
    for (const row of this.part("bars").children) {
      row.firstElementChild.setAttribute("aria-pressed", row.title === label);
    }
    const query = new URLSearchParams({ label });
    this.part("template-caption").textContent =
      this.model.features === "pixels" ? `Template: ${label}` : `Top filters: ${label}`;
    return Promise.all([
      this.picture("template", `templates.png?${query}`),
      this.picture("heat", `explain?format=png&${query}`, file),
    ]);
  }

  /** Fetched, not linked, since an <img> cannot send the API key. The latest request wins. */
  async picture(name, action, file) {
    const image = this.part(name);
    const request = call(modelPath(this.model, action), file).then((response) => response.blob());
    this.requests.set(image, request);
    const blob = await request;
    if (this.requests.get(image) !== request) return;
    URL.revokeObjectURL(image.src);
    image.src = URL.createObjectURL(blob);
  }

  async report(work) {
    try {
      await work();
      this.part("problem").hidden = true;
    } catch (error) {
      this.part("problem").textContent = error.message;
      this.part("problem").hidden = false;
      this.part("answer").hidden = true;
    }
  }
}

function figure({ score, probability }) {
  return probability === undefined ? score.toFixed(2) : `${(100 * probability).toFixed(1)}%`;
}
