// What the shell gives a view, and what a view gives back.

/** @import { Scope } from "../api/types.js" */
/** @import { IconName } from "../lib/icons.js" */
/** @import { SessionList } from "./session-list.js" */

/**
 * @typedef {object} Context
 * @property {AbortSignal} signal Aborted when the user leaves the view.
 * @property {URLSearchParams} query What follows `?` in the address.
 * @property {() => void} reload Builds the view afresh.
 * @property {SessionList} sessions
 * @property {(title: string, ...actions: Node[]) => void} setHeader
 */

/**
 * @typedef {object} View
 * @property {HTMLElement} element
 * @property {() => void} [focus] Called once the element is on screen.
 */

/**
 * @typedef {object} PageEntry A link in the sidebar, and the views behind it.
 * @property {string} path
 * @property {string} label
 * @property {IconName} icon
 * @property {Scope} [scope] What a key needs to be offered the page.
 * @property {(context: Context) => View | Promise<View>} view At `#/PATH`.
 * @property {(context: Context, id: string) => View | Promise<View>} [detail] At `#/PATH/ID`.
 */

export {};
