// Keeps a view up to date while it is on screen.

import { Refusal } from "./api.js";
import { part } from "./dom.js";

const PERIOD_MS = 3000;
/** However often a view is nudged, it reads no faster than this. */
const SHORTEST_PERIOD_MS = 200;

/** @param {unknown} error */
export const describeError = (error) => (error instanceof Error ? error.message : String(error));

/** @param {number} milliseconds */
export const pause = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));

/**
 * Calls `refresh` now, then every few seconds while the tab is visible, never twice at once.
 * @param {AbortSignal} signal ends it
 * @param {() => Promise<void>} refresh
 * @returns {() => void} asks for a refresh without waiting for the period
 */
export function keepFresh(signal, refresh) {
  let nudged = /** @type {PromiseWithResolvers<void>} */ (Promise.withResolvers());
  const nudge = () => {
    nudged.resolve();
  };
  const run = async () => {
    let failing = false;
    do {
      nudged = Promise.withResolvers();
      const failure = await refresh().then(
        () => null,
        (/** @type {unknown} */ error) => error,
      );
      if (signal.aborted) return;
      // Several run at once, so each takes back only a failure of its own.
      if (failure !== null || failing) showFailure(failure);
      failing = failure !== null;
      await pause(SHORTEST_PERIOD_MS);
      await Promise.race([nudged.promise, pause(PERIOD_MS)]);
      await visible();
    } while (!hasEnded(signal));
  };
  void run();
  return nudge;
}

/** @param {AbortSignal} signal */
export const hasEnded = (signal) => signal.aborted;

/** Resolves once the tab is on screen. */
export async function visible() {
  while (document.hidden) {
    await new Promise((resolve) => {
      document.addEventListener("visibilitychange", resolve, { once: true });
    });
  }
}

/** @param {unknown} error null when all is well */
export function showFailure(error) {
  // Starting over leads to the sign-in form, which says why the token no longer works.
  if (error instanceof Refusal && error.status === 401) location.reload();
  const banner = part("offline");
  const text = error === null ? "" : `${describeError(error)} What you see may be out of date; trying again.`;
  banner.hidden = error === null;
  if (banner.textContent !== text) banner.textContent = text;
}
