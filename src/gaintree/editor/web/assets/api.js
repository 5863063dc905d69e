// Requests to the server. URLs are relative, so they include the token of the page's URL.

export class RequestError extends Error {
  constructor(message, status) {
    super(message);
    this.isStale = status === 409; // another tab has changed the tree
  }
}

export async function fetchResponse(url, body) {
  const options = body && { method: "POST", body: JSON.stringify(body) };
  const response = await fetch(url, options).catch(() => {
    throw new RequestError(
      "The editor has stopped. Run the same command to carry on from the last save.",
    );
  });
  if (!response.ok) throw new RequestError((await response.json()).error, response.status);
  return response;
}

export const fetchJson = async (url, body) => (await fetchResponse(url, body)).json();

/**
 * Wrap an async task so that, of the calls made while it runs, only the last one runs next.
 * The task receives a function that returns whether its call is still the latest.
 */
export function coalesceCalls(task) {
  let pendingArgs = null;
  let isRunning = false;
  return async (...args) => {
    pendingArgs = args;
    if (isRunning) return;
    isRunning = true;
    try {
      while (pendingArgs) {
        const next = pendingArgs;
        pendingArgs = null;
        await task(() => !pendingArgs, ...next);
      }
    } finally {
      isRunning = false;
    }
  };
}
