import { Refusal, following, lines, request } from "./stream.js";

const OVERHANG = 1.3;
const LIMIT = 100;
// The key leaves the address bar, which a projector would show. This tab keeps it, so that a reload still works.
const linked = new URLSearchParams(location.search).get("key");
if (linked) sessionStorage.setItem("key", linked);
history.replaceState(null, "", location.pathname);
const headers = { authorization: `Bearer ${sessionStorage.getItem("key")}` };
const find = (id) => document.getElementById(id);
const lanes = [];
const rows = new Map();
let state = {};
let follow = null;
let watching = null;

// Changes go one at a time, so that they land in order. Those that pile up meanwhile become one.
let unsent = null;
let sending = false;

async function change({ faders = {}, ...rest }) {
  // Zeroing and a preset set every fader, so they void what came before them.
  const voided = rest.zero || rest.recall ? { zero: false, recall: null, faders: {} } : {};
  unsent = { ...unsent, ...voided, ...rest, faders: { ...(voided.faders ?? unsent?.faders), ...faders } };
  if (sending) return;
  sending = true;
  while (unsent) {
    const body = unsent;
    unsent = null;
    await request("/admin/change", { body, headers }).catch(complain);
  }
  sending = false;
  // By then the server's word on these changes has come. Until then a fader stays where the hand left it.
  clearTimeout(change.settling);
  change.settling = setTimeout(() => {
    if (sending) return;
    for (const row of rows.values()) row.touched = false;
    show.faders(state.faders);
  }, 250);
}

function complain(error) {
  find("problem").textContent = error instanceof Refusal ? error.message : "The connection is lost. Trying again…";
}

function makeRow(name) {
  const element = find("fader").content.firstElementChild.cloneNode(true);
  const [slider, mode, zero] = ["input", "select", "button"].map((it) => element.querySelector(it));
  const row = { element, slider, mode, moving: "add", touched: false };
  const set = (setting) => {
    row.touched = true;
    place(row, setting);
    change({ faders: { [name]: setting } });
  };
  element.querySelector("b").textContent = slider.ariaLabel = name;
  mode.ariaLabel = `Mode of ${name}`;
  zero.ariaLabel = `Zero ${name}`;
  slider.oninput = () => set({ value: slider.valueAsNumber, on: true, mode: mode.value === "clamp" || mode.value === "ease" ? mode.value : row.moving });
  mode.onchange = () => set({ value: row.setting.value, on: true, mode: mode.value });
  zero.onclick = () => set({ value: 0, on: true, mode: "add" });
  slider.onkeydown = (event) => {
    if (event.key === "0") zero.click();
    if (event.key !== "ArrowUp" && event.key !== "ArrowDown") return;
    event.preventDefault();
    element[event.key === "ArrowUp" ? "previousElementSibling" : "nextElementSibling"]?.querySelector("input").focus();
  };
  find("faders").append(element);
  rows.set(name, row);
  return row;
}

function place(row, setting) {
  const { value, on, mode } = (row.setting = setting);
  const number = `${value > 0 ? "+" : ""}${Number(value.toPrecision(4))}`;
  row.slider.value = mode === "ablate" ? 0 : value;
  row.mode.value = mode;
  row.element.querySelector("output").value = !on ? "muted" : mode === "ablate" ? "" : number;
  row.element.classList.toggle("active", on && (value !== 0 || mode === "clamp" || mode === "ablate"));
}

const show = {
  lanes(kinds) {
    while (lanes.length > kinds.length) lanes.pop().closest("article").remove();
    while (lanes.length < kinds.length) {
      const article = find("live").appendChild(find("lane").content.firstElementChild.cloneNode(true));
      lanes.push(article.querySelector(".lane"));
    }
    kinds.forEach(([title, caption], number) => {
      const heading = lanes[number].closest("article").querySelector("h2");
      heading.querySelector("span").textContent = title;
      heading.querySelector("small").textContent = caption;
    });
    find("live").style.setProperty("--side-lanes", lanes.length - 1);
  },
  model: (text) => (find("model").textContent = text),
  problem: (text) => (find("problem").textContent = text),
  paused(paused) {
    find("pause").ariaPressed = paused;
    find("pause").textContent = paused ? "Resume queue" : "Pause queue";
  },
  system(text) {
    if (document.activeElement !== find("system") || !document.hasFocus()) find("system").value = text;
  },
  faders(faders) {
    for (const { name, colour, status, setting, moving, range, scale, step, poles } of faders) {
      const row = rows.get(name) ?? makeRow(name);
      if (row.touched) continue;
      row.moving = moving;
      // Both ends are whole steps from 0, so that the slider can land on it.
      const reach = (end) => Math.min(LIMIT, Math.ceil((Math.abs(end) * OVERHANG) / step) * step).toFixed(4);
      const [min, max] = [-reach(scale[0]), +reach(scale[1])];
      Object.assign(row.slider, { min, max, step });
      for (const [what, at] of Object.entries({ zero: 0, low: range[0], high: range[1] }))
        row.element.style.setProperty(`--${what}`, (at - min) / (max - min));
      row.element.style.setProperty("--colour", colour);
      for (const [what, text] of Object.entries({ status, low: poles?.[0], high: poles?.[1] }))
        row.element.querySelector(`.${what}`).textContent = text ?? "";
      place(row, setting);
    }
  },
  presets(presets) {
    const list = find("presets").firstElementChild;
    while (list.children.length > presets.length) list.lastElementChild.remove();
    presets.forEach(([name, faders, inForce], at) => {
      const button = list.children[at] ?? list.appendChild(document.createElement("button"));
      Object.assign(button, { textContent: name, title: faders, ariaPressed: inForce, onclick: () => setAll({ recall: name }) });
    });
  },
  visitors(visitors) {
    // Buttons are kept, so that a press isn't lost to an update.
    const list = find("visitors");
    const every = [{ number: null, who: "Whoever is being answered" }, ...visitors.toSorted((a, b) => b.number - a.number)];
    const buttons = every.map(({ number, who, doing, message }) => {
      const button = find(`visitor-${number}`) ?? Object.assign(document.createElement("button"), { id: `visitor-${number}` });
      button.textContent = [who, doing, message].filter(Boolean).join(" · ");
      button.ariaPressed = number === follow;
      button.onclick = () => {
        follow = number;
        show.reply({ who: "", message: "No reply yet." });
        watching.abort();
      };
      return button;
    });
    for (const old of [...list.children]) if (!buttons.includes(old)) old.remove();
    buttons.forEach((button, at) => list.children[at] === button || list.insertBefore(button, list.children[at]));
  },
  reply({ who, message }) {
    find("who").textContent = who;
    find("message").textContent = message;
    for (const lane of lanes) lane.replaceChildren();
  },
  endings: (endings) => document.querySelectorAll(".ending").forEach((it, lane) => (it.textContent = endings[lane] ?? "")),
  tokens(byLane) {
    lanes.forEach((lane, number) =>
      following(lane, () => {
        for (const [text, tint] of byLane[number]) {
          const span = Object.assign(document.createElement("span"), { textContent: text, className: tint ? "pushed" : "" });
          if (tint) span.style.background = `color-mix(in srgb, ${tint[0]} ${100 * tint[1]}%, transparent)`;
          lane.append(span);
        }
      }),
    );
  },
};

function setAll(how) {
  for (const row of rows.values()) row.touched = false;
  change(how);
}

find("zero").onclick = () => setAll({ zero: true });
find("keep").onclick = () => {
  show.problem("");
  change({ keep: find("preset").value });
  find("preset").value = "";
};
find("preset").onkeydown = (event) => event.key !== "Enter" || find("keep").click();
find("stop").onclick = () => change({ stop: true });
find("pause").onclick = () => change({ paused: !state.paused });
find("system").oninput = () => change({ system: find("system").value });
find("system").onblur = () => sending || show.system(state.system);

for (;;) {
  watching = new AbortController();
  try {
    const response = await request(`/admin/watch${follow ? `?follow=${follow}` : ""}`, { headers, signal: watching.signal });
    for await (const changes of lines(response)) {
      state = { ...state, ...changes };
      for (const [what, value] of Object.entries(changes)) show[what](value);
    }
    throw new Error("The server has stopped.");
  } catch (error) {
    if (error.name === "AbortError") continue;
    complain(error);
    await new Promise((resume) => setTimeout(resume, 1000));
  }
}
