// What the desk and the stage share: a key, and a stream of changes that says when it is no longer live.
import { Refusal, backOff, lines } from "./stream.js";

const slot = location.pathname;
let connection = new AbortController();

/** Keep a key for this tab, so that a reload still works. A tab never holds those of both pages. */
export function useKey(key) {
  sessionStorage.clear();
  sessionStorage.setItem(slot, encodeURIComponent(key));
}

// The key leaves the address bar, which a projector would show.
const linked = new URLSearchParams(location.search).get("key");
if (linked) useKey(linked);
history.replaceState(null, "", slot);

export const keyed = () => ({ authorization: `Bearer ${sessionStorage.getItem(slot)}` });

export const watchAnew = () => connection.abort();

/**
 * Call `show[field]` with each field that changes, for ever. `show.connection` is told "live", "lost", "no key" or
 * "wrong key". Each new connection sends every field again.
 */
export async function watch(address, show) {
  for (;;) {
    const { signal } = (connection = new AbortController());
    let state = "lost";
    try {
      let first = true;
      for await (const changes of lines(address(), { headers: keyed(), signal })) {
        for (const [field, value] of Object.entries(changes)) show[field](value);
        if (first) show.connection("live");
        first = false;
      }
    } catch (error) {
      if (error instanceof Refusal && error.status === 401) state = sessionStorage.getItem(slot) ? "wrong key" : "no key";
    }
    if (signal.aborted) continue;
    show.connection(state);
    await backOff();
  }
}
