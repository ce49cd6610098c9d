/** Make a request, and throw the server's own words if it refuses. */
export async function request(address, { body, headers, signal } = {}) {
  const response = await fetch(address, {
    method: body ? "POST" : "GET",
    headers: { "content-type": "application/json", ...headers },
    body: body && JSON.stringify(body),
    signal,
  });
  if (response.ok) return response;
  const refusal = await response.json().catch(() => null);
  throw new Refusal(refusal?.error?.message ?? "The server is busy. Try again in a moment.");
}

export class Refusal extends Error {}

/** The JSON lines of a response, as they arrive. */
export async function* lines(response) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  for (let rest = "", read; !(read = await reader.read()).done; ) {
    const whole = (rest + read.value).split("\n");
    rest = whole.pop();
    yield* whole.map((line) => JSON.parse(line));
  }
}

/** Change an element's content, and keep its end in sight unless the reader has scrolled away. */
export function following(element, change) {
  const atEnd = element.scrollHeight - element.scrollTop - element.clientHeight < 40;
  change();
  if (atEnd) element.scrollTop = element.scrollHeight;
}
