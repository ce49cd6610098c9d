import { arrange, find, fromTemplate, make } from "./dom.js";
import { Faders, showModes } from "./faders.js";
import * as lanes from "./lanes.js";
import { Refusal, request } from "./stream.js";
import { keyed, useKey, watch, watchAnew } from "./watch.js";

const WHERE = "The command “steertui serve” prints it, and in the app f12 copies it.";
const CONNECTION = {
  live: "",
  lost: "No connection to the server. What you see is out of date, and the controls are off. Trying again… If you restart steertui, this desk will need its new link.",
  "no key": `This page needs the desk's key. Open the desk's link, or paste it here. ${WHERE}`,
  "wrong key": `This desk's key doesn't fit: each start of steertui makes a new one. Open the desk's new link, or paste it here. ${WHERE}`,
};
const faders = new Faders((name, setting) => change({ faders: { [name]: setting } }));
const system = find("system");
let systemInUse = "";
let paceInUse = 0;
let inView = null;
let follow = null;
let focusedWhenLost = null;

// Changes go one at a time, so that they land in order. Those that pile up meanwhile become one.
let unsent = null;
let sending = false;
let settling = null;

async function change({ faders: moved = {}, stop = [], ...rest }) {
  // Zeroing and a preset set every fader, so they void what came before them.
  const voided = rest.zero || rest.recall ? { zero: false, recall: null, faders: {} } : {};
  const before = { faders: {}, stop: [], ...unsent, ...voided };
  unsent = { ...before, ...rest, stop: [...before.stop, ...stop] };
  for (const [name, move] of Object.entries(moved)) unsent.faders[name] = { ...unsent.faders[name], ...move };
  if (sending) return;
  sending = true;
  show.problem("");
  while (unsent) {
    const body = unsent;
    unsent = null;
    await request("/admin/change", { body, headers: keyed() }).catch((error) => {
      if (error instanceof Refusal) return show.problem(error.message);
      unsent = null; // It must not land long after it was made.
      show.problem("The server didn't confirm your last change. Check it, and make it again if it is missing.");
    });
  }
  sending = false;
  // By then the server's word on these changes has come. Until then a fader stays where the hand left it.
  clearTimeout(settling);
  settling = setTimeout(() => {
    if (sending) return;
    faders.settle();
    find("pace").value = paceInUse;
  }, 400);
}

function showSystemState() {
  const edited = system.value.trim() !== systemInUse;
  find("apply").hidden = find("discard").hidden = !edited;
  find("system-state").textContent = edited ? "not in use until you apply it" : "each new reply uses it";
  system.classList.toggle("edited", edited);
}

/** Show only this visitor's replies, or with null everyone's. */
function setFollow(number) {
  follow = number;
  find("stop").disabled = true;
  watchAnew();
}

function visitorRow({ number, who, place, outcome, message }) {
  const row = find(`visitor-${number}`) ?? Object.assign(fromTemplate("visitor"), { id: `visitor-${number}` });
  const [choose, remove] = row.children;
  row.querySelector("b").textContent = who;
  row.querySelector("small").textContent = outcome ?? ["being answered", "next"][place] ?? `number ${place} in the queue`;
  row.querySelector("span").textContent = message;
  choose.ariaPressed = number === follow;
  choose.onclick = () => setFollow(number);
  Object.assign(remove, { hidden: !place, ariaLabel: `Remove ${who} from the queue` });
  remove.onclick = () => change({ stop: [{ visitor: number }] });
  return row;
}

const show = {
  connection(state) {
    const live = state === "live";
    if (!live) focusedWhenLost ??= document.activeElement;
    document.body.classList.toggle("stale", !live);
    for (const controls of document.querySelectorAll("fieldset")) controls.disabled = !live;
    find("connection").hidden = live;
    const alert = find("connection").firstElementChild;
    if (alert.textContent !== CONNECTION[state]) alert.textContent = CONNECTION[state];
    find("reconnect").hidden = !state.endsWith("key");
    if (state.endsWith("key")) follow = null; // After a restart, that number is someone else's.
    if (live && document.activeElement === document.body) focusedWhenLost?.focus({ preventScroll: true });
    if (live) focusedWhenLost = null;
  },
  model: (text) => (find("model").textContent = text),
  problem: (text) => (find("problem").textContent = text),
  modes: showModes,
  faders: (all) => faders.show(all),
  paused(paused) {
    Object.assign(find("pause"), { ariaPressed: paused, textContent: paused ? "Resume queue" : "Pause queue" });
    find("pause").onclick = () => change({ paused: !paused });
  },
  pace(rate) {
    find("pace").value = paceInUse = rate;
  },
  reset(settings) {
    find("reset").hidden = !settings.length;
    find("reset").firstElementChild.textContent = `The restart has reset ${new Intl.ListFormat("en").format(settings)}.`;
  },
  stage({ link, shows_chats: shown }) {
    find("stage").href = link;
    Object.assign(find("curtain"), { ariaPressed: !shown, textContent: shown ? "Hide chats" : "Show chats" });
    find("curtain").onclick = () => change({ stage_shows_chats: !shown });
  },
  system(text) {
    if (system.value.trim() === systemInUse && text !== systemInUse) system.value = text;
    systemInUse = text;
    showSystemState();
  },
  presets(presets) {
    const list = find("presets").firstElementChild;
    const buttons = presets.map(([name, settings, inForce, missing], at) =>
      Object.assign(list.children[at] ?? make("button", { type: "button" }), {
        textContent: missing.length ? `${name} (no fader ${missing[0]})` : name,
        disabled: missing.length > 0,
        title: settings,
        ariaPressed: inForce,
        onclick: () => setAll({ recall: name }),
      }),
    );
    arrange(list, buttons);
  },
  visitors(visitors) {
    arrange(find("queued"), visitors.filter(({ outcome }) => !outcome).map(visitorRow));
    arrange(find("earlier"), visitors.filter(({ outcome }) => outcome).map(visitorRow));
    find("everyone").hidden = !follow;
    find("choose").hidden = Boolean(follow);
  },
  reply(reply) {
    inView = { visitor: reply.visitor, reply: reply.id };
    lanes.begin({ message: follow ? "This visitor has had no reply yet." : "No reply yet.", ...reply });
  },
  writing: (writing) => (find("stop").disabled = !writing),
  pushes: (text) => (find("pushes").textContent = text),
  captions: lanes.captions,
  endings: lanes.endings,
  blocks: lanes.blocks,
};

function setAll(how) {
  faders.settle();
  change(how);
}

// The next reply may come into view between the press and the release, or between the two presses of a double click.
let pressedOn = null;
find("stop").onpointerdown = () => (pressedOn = inView);
find("stop").onclick = ({ detail: presses }) => presses > 1 || change({ stop: [presses ? pressedOn : inView] });
find("zero").onclick = () => setAll({ zero: true });
find("everyone").onclick = () => setFollow(null);
find("pace").onchange = () => change({ pace: Number(find("pace").value) });
find("restore").onclick = () => setAll({ reset: "restore" });
find("dismiss").onclick = () => change({ reset: "dismiss" });
find("keep").onsubmit = (event) => {
  event.preventDefault();
  change({ keep: find("preset").value });
  find("preset").value = "";
};
system.oninput = showSystemState;
system.onkeydown = (event) => {
  if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) find("apply").click();
};
find("apply").onclick = () => change({ system: system.value });
find("discard").onclick = () => {
  system.value = systemInUse;
  showSystemState();
};
find("reconnect").onsubmit = (event) => {
  event.preventDefault();
  const pasted = find("link").value.trim();
  useKey(/admin\?key=([\w-]+)/.exec(pasted)?.[1] ?? pasted);
  find("link").value = "";
};

watch(() => `/admin/watch${follow ? `?follow=${follow}` : ""}`, show);
