// Line icons on a 24-unit grid, and the buttons made of them.

import { h, svg } from "./dom.js";

const RING = "M12 3a9 9 0 1 0 0 18 9 9 0 0 0 0-18z";

const PATHS = {
  agent: "M5 8h14v11H5zM12 8V4.5M9.5 12.5v1.5M14.5 12.5v1.5M2.5 12v3M21.5 12v3",
  alert: `${RING}M12 7.5v5.5M12 16.5v.01`,
  attach: "m19 11-7 7a4.5 4.5 0 0 1-6.5-6.5L13 4a3 3 0 0 1 4.5 4.5L10 16a1.4 1.4 0 0 1-2-2l6.5-6.5",
  back: "M19 12H5M11 6l-6 6 6 6",
  ban: `${RING}M5.7 5.7l12.6 12.6`,
  calendar: "M4 6h16v14H4zM4 10.5h16M8 3.5v4M16 3.5v4",
  chart: "M4 4v16h16M9 16v-4M13.5 16V7M18 16v-6",
  chat: "M4 5h16v11h-9l-4.5 4v-4H4z",
  check: "m5 12.5 4.5 4.5L19 7.5",
  clock: `${RING}M12 7v5l3.5 2`,
  close: "m6 6 12 12M18 6 6 18",
  code: "m8 7-5 5 5 5M16 7l5 5-5 5M13.5 5l-3 14",
  compare: "M4 4h6.5v16H4zM13.5 4H20v16h-6.5z",
  copy: "M9 9h11v11H9zM15 5V4H4v11h1",
  down: "M12 5v14M6 13l6 6 6-6",
  download: "M12 4v11M7.5 11l4.5 4.5 4.5-4.5M5 20h14",
  eye: "M2.5 12C5 7.5 8 5.5 12 5.5s7 2 9.5 6.5c-2.5 4.5-5.5 6.5-9.5 6.5S5 16.5 2.5 12zM12 9.5a2.5 2.5 0 1 0 0 5 2.5 2.5 0 0 0 0-5z",
  file: "M6 3h8l4 4v14H6zM13.5 3v4.5H18",
  fork: "M7 4v16M7 15c0-4 10-2 10-8V4M14 6.5l3-3 3 3",
  history: "M4 12a8 8 0 1 0 2.5-5.8L4 8.5M4 4v4.5h4.5M12 8v4.5l3 1.5",
  image: "M4 5h16v14H4zM4 16l5-5 4 4 2.5-2.5L20 17M15.5 9v.01",
  info: `${RING}M12 11v5.5M12 7.5v.01`,
  key: "M8 12a4 4 0 1 0 0 8 4 4 0 0 0 0-8zM11 13l9-9M16.5 7.5l3 3",
  lock: "M5 11h14v9H5zM8 11V8a4 4 0 0 1 8 0v3",
  menu: "M4 7h16M4 12h16M4 17h16",
  more: "M5 12h.5M11.75 12h.5M18.5 12h.5",
  note: "M5 4h14v11l-5 5H5zM14 20v-5h5M8.5 8.5h7M8.5 12h4",
  pause: "M8.5 5v14M15.5 5v14",
  play: "M7 4.5v15L19 12z",
  plug: "M9 3v5M15 3v5M6 8h12v3a6 6 0 0 1-12 0zM12 17v4",
  plus: "M12 5v14M5 12h14",
  queue: "M4 6h16M4 12h16M4 18h8M18 15v6M15 18h6",
  rename: "m4 20 1-4.5L16.5 4 20 7.5 8.5 19zM14 6.5l3.5 3.5",
  retry: "M20 12a8 8 0 1 1-2.5-5.8L20 8.5M20 4v4.5h-4.5",
  search: "M10.5 4a6.5 6.5 0 1 0 0 13 6.5 6.5 0 0 0 0-13zM15.5 15.5 20 20",
  send: "M12 19V5M6 11l6-6 6 6",
  settings: "M4 7h9M17 7h3M15 4.5v5M4 17h3M11 17h9M9 14.5v5",
  shield: "m12 3 7.5 3v6c0 4.5-3.5 7.5-7.5 9-4-1.5-7.5-4.5-7.5-9V6z",
  signOut: "M10 4H5v16h5M10 12h10M16 8l4 4-4 4",
  skill: "M5 19V6a3 3 0 0 1 3-3h11v14H7a2 2 0 0 0 0 4h12M9.5 8h5",
  steer: "M5 5v6a3 3 0 0 0 3 3h11M15 10l4 4-4 4",
  stop: "M7 7h10v10H7z",
  theme: `${RING}M12 3v18M12 9l5-4.5M12 14.5l8-7M12 20l8.5-7.5`,
  trash: "M4 7h16M9 7V4h6v3M6.5 7l1 13h9l1-13",
  tree: "M6 4v11a2 2 0 0 0 2 2h10M6 9h12",
  user: "M12 4a4 4 0 1 0 0 8 4 4 0 0 0 0-8zM4.5 20.5c.5-3.5 3.5-5.5 7.5-5.5s7 2 7.5 5.5",
  webhook: "M13 3 5 13.5h6L10.5 21 19 10h-6z",
};

/** @typedef {keyof typeof PATHS} IconName */

/** @param {IconName} name */
export function icon(name) {
  return svg("svg", { class: "icon", viewBox: "0 0 24 24", "aria-hidden": "true" }, svg("path", { d: PATHS[name] }));
}

/** @param {IconName} name @param {string} label @param {() => unknown} onclick */
export function iconButton(name, label, onclick) {
  return h("button", { type: "button", class: "icon-button", "aria-label": label, title: label, onclick }, icon(name));
}

/** The page's own icon, which is written into it so as to cost no request. @param {number} size */
export function logo(size) {
  const src = document.querySelector("link[rel=icon]")?.getAttribute("href");
  return h("img", { src, alt: "", width: size, height: size });
}
