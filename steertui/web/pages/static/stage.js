import { find, fromTemplate } from "./dom.js";
import { draw } from "./fader_scale.js";
import * as lanes from "./lanes.js";
import { watch } from "./watch.js";

const REOPEN = "Open the stage from the desk, or by the link that steertui printed.";
const CONNECTION = {
  live: "",
  lost: "No connection to the server, so this is not live. Trying again…",
  "no key": `This page needs the stage's own link. ${REOPEN}`,
  "wrong key": `This link doesn't fit: each start of steertui makes a new one. ${REOPEN}`,
};
const main = document.querySelector("main");

function faderInUse(fader) {
  const element = fromTemplate("fader");
  element.querySelector(".value").textContent = fader.label;
  draw(element, fader, { zero: 0, value: fader.value });
  return element;
}

watch(() => "/stage/watch", {
  connection(state) {
    Object.assign(find("connection"), { textContent: CONNECTION[state], hidden: state === "live" });
    document.body.classList.toggle("stale", state !== "live");
  },
  invitation(invitation) {
    find("code").hidden = !invitation;
    if (invitation) find("code").src = invitation.code;
    find("link").textContent = invitation?.link ?? "";
    find("no-link").hidden = Boolean(invitation);
  },
  waiting: (count) => (find("waiting").textContent = count ? `${count} waiting` : ""),
  faders: (faders) => find("faders").replaceChildren(...faders.map(faderInUse)),
  reply(reply) {
    main.hidden = false;
    main.classList.toggle("idle", !reply.who);
    lanes.begin(reply);
  },
  writing: (writing) => (find("lanes").ariaBusy = writing),
  captions: lanes.captions,
  endings: lanes.endings,
  blocks: lanes.blocks,
});
