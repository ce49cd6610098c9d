// Show a reply's lanes side by side, on the desk and on the stage.
import { find, keepingEnd, make, replaceBlocks } from "./dom.js";

const LANE = `<h2><span></span> <small></small></h2>
  <div class="lane markdown"><div class="thinking"></div><div></div></div>
  <p class="ending muted"></p>`;
let articles = [];

/** Begin a reply, with empty lanes. */
export function begin({ who = "", message = "", lanes }) {
  find("who").textContent = who;
  find("message").textContent = message;
  articles = lanes.map((title) => {
    const article = make("article", { innerHTML: LANE });
    article.querySelector("h2 span").textContent = title;
    return article;
  });
  find("lanes").replaceChildren(...articles);
  find("lanes").style.setProperty("--side-lanes", lanes.length - 1);
}

export function captions(byLane) {
  articles.forEach((article, lane) => (article.querySelector("h2 small").textContent = byLane[lane]));
}

/** Say how each lane has ended. One that is still open has null. */
export function endings(byLane) {
  articles.forEach((article, lane) => (article.querySelector(".ending").textContent = byLane[lane] ?? "writing…"));
}

/** Show what has changed in each lane's thinking and in its answer. */
export function blocks(byLane) {
  articles.forEach((article, number) => {
    const lane = article.querySelector(".lane");
    keepingEnd(lane, () => byLane[number].forEach((change, part) => change && replaceBlocks(lane.children[part], change)));
    for (const span of lane.querySelectorAll("[data-tint]:not([style])")) span.style.background = span.dataset.tint;
  });
}
