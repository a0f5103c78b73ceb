// The read token. It outlives the tab, because each alert's link opens a new one.
import { byId } from "./dom.js";

const KEY = "firstfault-read-token";

/** @returns {Record<string, string>} */
export function authorization() {
  const token = localStorage.getItem(KEY);
  return token ? { Authorization: `Bearer ${token}` } : {};
}

export function offerSignIn() {
  byId("sign-in").addEventListener("submit", (event) => {
    event.preventDefault();
    localStorage.setItem(KEY, /** @type {HTMLInputElement} */ (byId("token")).value.trim());
    location.reload();
  });
  byId("forget-token").hidden = !localStorage.getItem(KEY);
  byId("forget-token").addEventListener("click", () => {
    localStorage.removeItem(KEY);
    location.reload();
  });
}

/** Returns true if a stored token was refused. */
export function askForToken() {
  byId("sign-in").hidden = false;
  byId("token").focus();
  return localStorage.getItem(KEY) !== null;
}
