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

export async function fetchJson(address) {
  const headers = hasToken() ? { Authorization: `Bearer ${sessionStorage.getItem("token")}` } : {};
  const response = await fetch(address, { headers }).catch(() => {
    throw new Refusal(503, "The server does not answer. Is `pathrec serve` still running?");
  });
  if (response.ok) return response.json();
  if (response.status === 401) dispatchEvent(new Event("tokenneeded"));
  const body = await response.json().catch(() => ({}));
  throw new Refusal(response.status, body.error ?? response.statusText);
}

export const ask = (route, values = {}) => fetchJson(`api/v1/${route}?${withValues(values)}`);
export const askRun = (run, route, values) => ask(`runs/${encodeURIComponent(run)}${route && "/"}${route}`, values);
