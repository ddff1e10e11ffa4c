// Asking the server.

import { withValues } from "./address.js";

export class Refusal extends Error {
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

export const keepToken = (token) => sessionStorage.setItem("token", token);
export const hasToken = () => sessionStorage.getItem("token") !== null;

/** Resolves to a response that is no failure. */
async function request(address, { headers = {}, ...options } = {}) {
  if (hasToken()) headers.Authorization = `Bearer ${sessionStorage.getItem("token")}`;
  const response = await fetch(address, { headers, ...options }).catch(() => {
    throw new Refusal(503, "The server does not answer. Is `pathrec serve` still running?");
  });
  if (response.ok) return response;
  if (response.status === 401) dispatchEvent(new Event("tokenneeded"));
  const body = await response.json().catch(() => ({}));
  throw new Refusal(response.status, body.error ?? response.statusText);
}

export const fetchJson = async (address, options) => (await request(address, options)).json();
export const ofRun = (run, route) => `runs/${encodeURIComponent(run)}${route && "/"}${route}`;
export const ask = (route, values = {}) => fetchJson(`api/v1/${route}?${withValues(values)}`);
export const askRun = (run, route, values) => ask(ofRun(run, route), values);

export function post(route, body) {
  const json = body && { headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) };
  return fetchJson(`api/v1/${route}`, { method: "POST", ...json });
}

/** For `catch`: a refusal with one of these statuses becomes the answer. */
export const refusal =
  (...statuses) =>
  (error) =>
    statuses.includes(error.status) ? error : Promise.reject(error);

/** Saves a file. A plain link would not send the token. */
export async function download(address, name) {
  const href = URL.createObjectURL(await (await request(address)).blob());
  Object.assign(document.createElement("a"), { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}
