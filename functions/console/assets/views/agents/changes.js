// What differs between two versions of an agent, setting by setting.

/** @import { Agent } from "../../api/types.js" */
/** @import { Catalog } from "./catalog.js" */
/** @import { Setting } from "./settings.js" */
import { h } from "../../lib/dom.js";
import { diff } from "./diff.js";
import { SETTINGS, same, valueOf } from "./settings.js";

/** @param {Setting} setting @param {unknown} before @param {unknown} after @param {Catalog} catalog */
export function settingDiff(setting, before, after, catalog) {
  let [old, fresh] = [before, after].map((value) => setting.text(value, catalog));
  // As when two skills have one name.
  if (old === fresh) [old, fresh] = [before, after].map((value) => JSON.stringify(value, null, 2));
  const element = diff(old, fresh);
  element.classList.toggle("mono", Boolean(setting.code));
  return element;
}

/** @param {Agent} before @param {Agent} after @param {Catalog} catalog */
export function changesBetween(before, after, catalog) {
  const blocks = SETTINGS.flatMap((setting) => {
    const [old, fresh] = [valueOf(before, setting), valueOf(after, setting)];
    return same(old, fresh)
      ? []
      : h("div", {}, h("dt", {}, setting.label), h("dd", {}, settingDiff(setting, old, fresh, catalog)));
  });
  if (!blocks.length) return h("p", { class: "about" }, "The settings are the same.");
  return h("dl", { class: "changes" }, blocks);
}
