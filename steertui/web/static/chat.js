import { Refusal, following, lines, request } from "./stream.js";

const [turns, status, box, send] = ["turns", "status", "message", "send"].map((id) => document.getElementById(id));
const saved = JSON.parse(sessionStorage.getItem("chat")) ?? { chat: null, turns: [] };
let chat = saved.chat;
let running = null;

function add(who, text) {
  const turn = Object.assign(document.createElement("p"), { className: who, textContent: text });
  turns.append(turn);
  turns.scrollTop = turns.scrollHeight;
  return turn;
}

function say(text, bad = false) {
  status.textContent = text;
  status.classList.toggle("bad", bad);
}

function save() {
  const shown = [...turns.children].map((turn) => [turn.className, turn.textContent]);
  sessionStorage.setItem("chat", JSON.stringify({ chat, turns: shown }));
}

function run(controller) {
  running = controller;
  send.textContent = controller ? "Stop" : "Send";
  turns.classList.toggle("busy", Boolean(controller));
  turns.ariaBusy = Boolean(controller);
}

async function ask(message) {
  const [asked, reply] = [add("you", message), add("bot", "")];
  let begun = false;
  box.value = "";
  say("");
  run(new AbortController());
  try {
    const response = await request("/chat", { body: { message, chat }, signal: running.signal });
    for await (const update of lines(response)) {
      if (update.problem) throw new Refusal(update.problem);
      chat = update.chat ?? chat;
      if (update.place) say(update.place === 1 ? "You are next." : `You are number ${update.place} in the queue.`);
      if ("text" in update) {
        begun = true;
        say("");
        following(turns, () => reply.append(update.text));
      }
      if (update.end === "length") say("The reply reached its length limit.");
    }
  } catch (error) {
    say(error.name === "AbortError" ? "" : error instanceof Refusal ? error.message : "The connection was lost.", true);
    if (!begun && asked.isConnected) {
      asked.remove();
      reply.remove();
      box.value = box.value ? `${message}\n${box.value}` : message;
    }
  }
  run(null);
  save();
}

box.form.addEventListener("submit", (event) => {
  event.preventDefault();
  if (running) running.abort();
  else if (box.value.trim()) ask(box.value.trim());
});
box.addEventListener("keydown", (event) => {
  if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
  event.preventDefault();
  if (!running) box.form.requestSubmit();
});
document.getElementById("new").addEventListener("click", () => {
  turns.replaceChildren();
  running?.abort();
  chat = null;
  say("");
  save();
  box.focus();
});
addEventListener("pagehide", save);
for (const [who, text] of saved.turns) add(who, text);
