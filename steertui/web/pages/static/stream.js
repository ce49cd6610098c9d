/** The server sends a line at least once a second, so a silence this long means that the network has stalled. */
const SILENCE_MS = 4000;

export class Refusal extends Error {
  constructor(status, message = "The server is busy.") {
    super(message);
    this.status = status;
  }
}

/** Make a request, and throw the server's own words if it refuses. */
export async function request(address, { body, headers, signal = AbortSignal.timeout(SILENCE_MS) } = {}) {
  const response = await fetch(address, {
    method: body ? "POST" : "GET",
    headers: { "content-type": "application/json", ...headers },
    body: body && JSON.stringify(body),
    signal,
  });
  if (response.ok) return response;
  const refusal = await response.json().catch(() => null);
  throw new Refusal(response.status, refusal?.error?.message);
}

/** Make a request, and give its JSON lines as they arrive. It fails if they stop coming, or if `signal` aborts. */
export async function* lines(address, { signal, ...options }) {
  const connection = new AbortController();
  const close = () => connection.abort();
  let silence = setTimeout(close, SILENCE_MS);
  signal.addEventListener("abort", close);
  try {
    const response = await request(address, { ...options, signal: connection.signal });
    const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
    for (let rest = "", read; !(read = await reader.read()).done && !signal.aborted; ) {
      clearTimeout(silence);
      silence = setTimeout(close, SILENCE_MS);
      const whole = (rest + read.value).split("\n");
      rest = whole.pop();
      yield* whole.map((line) => JSON.parse(line));
    }
  } finally {
    clearTimeout(silence);
    signal.removeEventListener("abort", close);
    close();
  }
}

/** Wait before trying a lost connection again. */
export const backOff = () => new Promise((resume) => setTimeout(resume, 1000));
