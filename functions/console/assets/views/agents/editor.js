// The form that creates an agent, or makes its next version.

/** @import { Agent, Model } from "../../api/types.js" */
/** @import { Context, View } from "../view.js" */
/** @import { Catalog } from "./catalog.js" */
/** @import { Change } from "./save.js" */
import { ApiError, api, listAll } from "../../api/client.js";
import { can } from "../../api/identity.js";
import { address } from "../../lib/address.js";
import { openDialog } from "../../lib/dialog.js";
import { h } from "../../lib/dom.js";
import { lacking, plainly, unconfirmed } from "../../lib/errors.js";
import { form } from "../../lib/forms.js";
import { emptyState } from "../../lib/load.js";
import { toast } from "../../lib/toast.js";
import { page } from "../project/parts.js";
import { loadCatalog } from "./catalog.js";
import { draftOf } from "./draft.js";
import { Fields } from "./fields.js";
import { callout, pathOf } from "./parts.js";
import { Clash, saveChanges, settleClash } from "./save.js";
import { fieldsFor, same, valueOf } from "./settings.js";

const IF_LOST = "Look under Agents before you try again: this form is kept.";

/** @param {Context} context @param {string | null} id Null for a new agent. @returns {Promise<View>} */
export async function editorView({ signal, setHeader, reload }, id) {
  setHeader(id ? "Edit agent" : "New agent");
  if (!can("agents:write")) return { element: emptyState("lock", lacking("agents:write")) };
  /** @type {[Agent | null, Catalog, Model[]]} */
  const [agent, catalog, models] = await Promise.all([
    id ? api("GET", pathOf("agents", id), { signal }) : null,
    loadCatalog(signal, []),
    listAll("models", { signal }),
  ]);
  if (agent) setHeader(`Edit ${agent.name}`);
  const draft = draftOf(id);
  const fields = new Fields(agent, draft.get() ?? {}, catalog, models);
  const status = h("small", { role: "status" });
  let unsaved = false;
  let savedId = id;

  function remember() {
    const edits = fields.edits();
    const kept = draft.set(edits);
    unsaved = Object.keys(edits).length > 0;
    const words = kept ? "Unsaved changes" : "These changes are too large to keep. Save before you leave.";
    if (status.textContent !== (unsaved ? words : "")) status.textContent = unsaved ? words : "";
  }

  /** What is typed while the request is on its way stays a draft. @param {Change[]} changes */
  async function save(changes) {
    const sent = fields.edits();
    /** @type {Agent} */
    const saved = await (id ? saveChanges(id, changes) : api("POST", "agents", { body: fieldsFor(null, changes) }));
    const later = fields.rows
      .filter(({ setting, control, pristine }) => !same(control.read(), sent[setting.path]?.held ?? pristine))
      .map(({ setting, control, was }) => {
        const seen = !id || setting.path in sent ? valueOf(saved, setting) : was;
        return [setting.path, { was: seen, held: control.read() }];
      });
    // If the user has left and come back, the draft is that form's.
    if (!signal.aborted || same(draft.get(), fields.edits())) {
      draft.set({});
      draftOf(saved.id).set(Object.fromEntries(later));
    }
    savedId = saved.id;
    toast(`“${saved.name}” is saved as version ${saved.version}.`, "info");
  }

  function leave() {
    unsaved = false;
    if (!signal.aborted) location.hash = address("agents", savedId);
  }

  async function submit() {
    const changes = fields.changes();
    if (id && !changes.length) {
      draft.set({});
      return leave();
    }
    try {
      await save(changes);
      leave();
    } catch (error) {
      if (signal.aborted) return toast("The agent was not saved. Your changes are still in its form.");
      if (error instanceof Clash) return settleClash(error, changes, catalog, save, leave);
      const [first] = (error instanceof ApiError && error.details.fields) || [];
      throw (
        (first && fields.fault(first.path, `${plainly(first.message)}.`)) ?? (id ? error : unconfirmed(error, IF_LOST))
      );
    }
  }

  /** @param {() => void} done */
  function discard(done) {
    if (element.ariaBusy) return;
    if (!unsaved) return done();
    openDialog({
      title: "Discard your changes?",
      fields: [h("p", {}, "What you changed in this form is lost.")],
      action: "Discard",
      danger: true,
      submit() {
        unsaved = false;
        draft.set({});
      },
      done,
    });
  }

  remember();
  const startOver = h("button", { type: "button", class: "button", onclick: () => discard(reload) }, "Start over");
  const about = agent
    ? "Saving makes a new version. Sessions of this agent take it up at their next turn, unless they keep to a version."
    : "An agent is a saved set of settings. Only a name and a model are needed.";
  const element = form(
    [
      unsaved
        ? callout(h("p", {}, "The changes that you had not saved are back."), startOver)
        : h("p", { class: "about" }, about),
      ...fields.elements(signal),
    ],
    [
      status,
      h("button", { type: "button", class: "button", onclick: () => discard(leave) }, "Cancel"),
      h("button", { class: "button primary" }, agent ? "Save" : "Create agent"),
    ],
    submit,
  );
  element.classList.add("agent-form");
  element.addEventListener("input", remember);
  // A draft lasts only as long as its tab.
  addEventListener("beforeunload", (event) => unsaved && element.isConnected && event.preventDefault(), { signal });
  signal.addEventListener("abort", () => {
    if (!unsaved || element.ariaBusy) return;
    if (draft.get())
      toast("Your changes to the agent are not saved. They stay in its form while this tab is open.", "info");
    else toast("Your changes to the agent were too large to keep, and are not saved.");
  });
  return { ...page(element), focus: () => agent || element.querySelector("input")?.focus() };
}
