// The server holds the chat. This page holds its secret, and a message until the reply to it has begun.
import { find, keepingEnd, make, replaceBlocks } from "./dom.js";
import { Refusal, backOff, lines, request } from "./stream.js";

const [turns, status, box, send, stop] = ["turns", "status", "message", "send", "stop"].map(find);
// A tab keeps to its own chat. A new tab takes up this browser's latest.
const saved = JSON.parse(sessionStorage.getItem("saved") ?? localStorage.getItem("saved")) ?? { chat: newSecret() };
let following = null;

function newSecret() {
  return btoa(String.fromCharCode(...crypto.getRandomValues(new Uint8Array(18))));
}

function save(changes) {
  Object.assign(saved, changes, { draft: box.value });
  for (const storage of [sessionStorage, localStorage]) storage.setItem("saved", JSON.stringify(saved));
}

function say(text, bad = false) {
  status.textContent = text;
  status.classList.toggle("bad", bad);
}

function setBusy(busy) {
  send.disabled = turns.ariaBusy = busy;
  stop.hidden = !busy;
}

/** Show a turn at this place in the chat, and drop those after it. One that is there already stays as it is. */
function showTurn(at, message) {
  if (turns.children[at]?.firstElementChild.textContent !== message) {
    dropTurns(at);
    const turn = turns.appendChild(make("div", { className: "turn" }));
    turn.append(make("p", { className: "you", textContent: message }), make("div", { className: "bot markdown" }));
  }
  return turns.children[at].lastElementChild;
}

function dropTurns(kept) {
  while (turns.children.length > kept) turns.lastElementChild.remove();
}

/** Put a message that got no reply back in the box. */
function takeBack() {
  if (!saved.unanswered) return;
  box.value = [saved.unanswered.message, box.value].filter(Boolean).join("\n");
  turns.lastElementChild?.remove();
  save({ unanswered: null });
}

/** Send the unanswered message, if there is one, and show the chat. Say whether its last reply was seen to end. */
async function read(signal) {
  const body = { chat: saved.chat, ...saved.unanswered };
  let reply = null;
  for await (const update of lines(saved.unanswered ? "/chat" : "/chat/read", { body, signal })) {
    keepingEnd(turns, () => {
      if (update.earlier) {
        update.earlier.forEach(([message, html], at) => (showTurn(at, message).innerHTML = html));
        reply = update.message && showTurn(update.earlier.length, update.message);
        dropTurns(update.earlier.length + (reply ? 1 : 0));
        setBusy(Boolean(reply));
        say("");
      }
      if (update.place) say(update.place === 1 ? "You are next." : `You are number ${update.place} in the queue.`);
      if ("text" in update) say("");
      if ("text" in update && saved.unanswered) save({ unanswered: null });
      if (update.blocks) replaceBlocks(reply, update.blocks);
      if (update.end === "length") say("The reply reached its length limit.");
      if (update.problem) say(update.problem, true);
    });
    if (!reply || update.end || update.problem) return true;
  }
  return false;
}

/** Read until the chat is at rest, through any loss of the connection. Then say why a message was refused, if it was. */
async function follow(refusal = "") {
  following?.abort();
  const { signal } = (following = new AbortController());
  while (!signal.aborted) {
    let problem = "The connection is lost.";
    try {
      if (await read(signal)) break;
    } catch (error) {
      if (error instanceof Refusal && error.status < 500) {
        refusal = error.message;
        if (!saved.unanswered) break;
        takeBack();
        continue;
      }
      if (error instanceof Refusal) problem = "The chat isn't ready yet.";
    }
    if (signal.aborted) return;
    say(`${problem} Trying again…`, true);
    await backOff();
  }
  if (signal.aborted) return;
  takeBack();
  setBusy(false);
  if (refusal) say(refusal, true);
}

function ask() {
  showTurn(turns.children.length, saved.unanswered.message);
  setBusy(true);
  say("");
  turns.scrollTop = turns.scrollHeight;
  follow();
}

// If the server can't be reached, `follow` says so.
const stopReply = () => request("/chat/stop", { body: { chat: saved.chat } }).catch(() => {});

box.form.onsubmit = (event) => {
  event.preventDefault();
  const message = box.value.trim();
  if (send.disabled || !message) return;
  box.value = "";
  save({ unanswered: { id: newSecret(), message } });
  ask();
};
box.oninput = () => save();
box.onkeydown = (event) => {
  if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
  event.preventDefault();
  send.click();
};
stop.onclick = async () => {
  const { unanswered } = saved;
  await stopReply();
  if (!unanswered || unanswered !== saved.unanswered) return;
  takeBack();
  follow();
};
find("new").onclick = () => {
  following.abort();
  stopReply();
  takeBack();
  dropTurns(0);
  save({ chat: newSecret() });
  setBusy(false);
  say("");
  box.focus();
};

box.value = saved.draft ?? box.value;
if (saved.unanswered) ask();
else follow();
