// The pages about agents and their schedules.

/** @import { PageEntry } from "../view.js" */

/** @type {PageEntry[]} */
export const PAGES = [];
