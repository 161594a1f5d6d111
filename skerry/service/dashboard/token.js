// Sign-in. A token from a link or the form replaces the saved one only if the service accepts it.

import { getSavedToken, saveToken, sendRequest } from "./api.js";

let candidate = null; // { token, description }, until the service has accepted or rejected it
let rejectedDescription = null;

/** Set the token to verify next. `description` identifies it in an error message. */
export function proposeToken(token, description) {
  // A header value must be ASCII, and a pasted token often has spaces or curly quotes around it.
  candidate = { token: token.replace(/[^!-~]/g, ""), description };
  rejectedDescription = null;
}

/**
 * Save the proposed token, if there is one and the service accepts it.
 * @throws If the service does not respond. The token then remains proposed for the next call.
 */
export async function verifyProposedToken() {
  const proposed = candidate;
  if (!proposed) return;
  try {
    await sendRequest("runs", { token: proposed.token });
    saveToken(proposed.token);
  } catch (error) {
    if (error.status !== 401) throw error;
    if (candidate === proposed) rejectedDescription = proposed.description;
  }
  if (candidate === proposed) candidate = null;
}

/** Return the message about a rejected token, or null if none was rejected. */
export function getTokenError(isSignedOut) {
  if (rejectedDescription) {
    const fallback = isSignedOut ? "" : " This page uses the saved token instead.";
    return `The service rejected ${rejectedDescription}.${fallback}`;
  }
  return isSignedOut && getSavedToken() ? "The service rejected the saved token." : null;
}

export function dismissTokenError() {
  rejectedDescription = null;
}
