// One agent, or one of its versions: its settings, its sessions, its history, and how to call it.

/** @import { Agent } from "../../api/types.js" */
/** @import { Context, View } from "../view.js" */
import { can } from "../../api/identity.js";
import { deleteResource } from "../../api/other-tabs.js";
import { address } from "../../lib/address.js";
import { copyButton } from "../../lib/copy.js";
import { confirmDelete } from "../../lib/dialog.js";
import { h } from "../../lib/dom.js";
import { dateTime } from "../../lib/format.js";
import { iconButton } from "../../lib/icons.js";
import { region } from "../../lib/load.js";
import { backLink, page, section, textButton } from "../project/parts.js";
import { sessionList } from "../project/session-rows.js";
import { snippets } from "../snippets.js";
import { DELETING_AN_AGENT } from "./agents.js";
import { loadCatalog } from "./catalog.js";
import { draftOf } from "./draft.js";
import { callout, facts, linkButton, longText } from "./parts.js";
import { canSchedule } from "./schedule-parts.js";
import { SETTINGS, same, valueOf } from "./settings.js";
import { VERSIONS_LISTED, comparison, loadVersions, rollBack, versionList } from "./versions.js";

/** Other settings are shown only if they were chosen. */
const ALWAYS_SHOWN = ["thinking_enabled", "builtin_tools"];

/** @param {Agent} agent @param {AbortSignal} signal */
async function summary(agent, signal) {
  const catalog = await loadCatalog(signal, [agent]);
  const chosen = SETTINGS.filter(
    (setting) => ALWAYS_SHOWN.includes(setting.path) || !same(valueOf(agent, setting), setting.unset),
  );
  const values = chosen.map((setting) => [
    setting.label,
    longText(setting.label, setting.text(valueOf(agent, setting), catalog), setting.code),
  ]);
  return facts({ Version: `${agent.version}, saved ${dateTime(agent.updated_at)}`, ...Object.fromEntries(values) });
}

/** @param {Agent} agent */
function deleteAgent({ id, name }) {
  async function submit() {
    await deleteResource("agents", id);
    draftOf(id).set({});
  }
  confirmDelete(`Delete ${name}?`, DELETING_AN_AGENT, submit, () => location.replace(address("agents")));
}

/** What stands above an older version. @param {Context} context @param {Agent} older @param {Agent} newest */
function aboutOlder(context, older, newest) {
  return callout(
    h("p", {}, `This is version ${older.version}. The current one is version ${newest.version}.`),
    linkButton("compare", "Compare", comparison(older.id, older.version, newest.version)),
    can("agents:write") && textButton("retry", "Roll back", () => rollBack(context, older)),
  );
}

/** @param {Context} context @param {string} id @returns {Promise<View>} */
export async function agentView(context, id) {
  const { signal, query, setHeader } = context;
  const asked = query.get("version");
  const versions = await loadVersions(id, VERSIONS_LISTED, signal);
  const { newest } = versions;
  const pinned = asked ? await versions.get(asked, signal) : null;
  const [agent, version] = [pinned ?? newest, pinned?.version];
  const isNewest = agent.version >= newest.version;
  const editable = isNewest && can("agents:write");
  const editor = address("agents", id, { view: "edit" });

  const actions = [
    copyButton("Copy the agent's id", id),
    editable && iconButton("trash", "Delete agent", () => deleteAgent(newest)),
    can("sessions:write") && linkButton("play", "Try", address("", null, { agent: id, version }), "primary spaced"),
  ];
  setHeader(pinned ? `${agent.name}, version ${version}` : agent.name, ...actions.flatMap((action) => action || []));

  const schedule = can("schedules:read") && canSchedule();
  const compare =
    newest.version > 1 && linkButton("compare", "Compare versions", comparison(id, newest.version - 1, newest.version));
  return page(
    pinned ? backLink(address("agents", id), newest.name) : backLink(address("agents"), "Agents"),
    !isNewest && aboutOlder(context, agent, newest),
    editable &&
      draftOf(id).get() &&
      callout(
        h("p", {}, "You have changes to this agent that are not saved."),
        linkButton("rename", "Continue editing", editor),
      ),
    section(
      "Settings",
      [editable && linkButton("rename", "Edit", editor)],
      region(signal, (own) => summary(agent, own)).element,
    ),
    !pinned &&
      can("sessions:read") &&
      section(
        "Recent sessions",
        [schedule && linkButton("calendar", "Schedule", address("schedules", null, { agent: id }))],
        sessionList(signal, { agent_id: id, limit: 5 }, "No session has used this agent yet.").element,
      ),
    section("Versions", [compare], versionList(context, versions.page).element),
    section(pinned ? `Use version ${version} from code` : "Use it from code", [], snippets({ agent, version })),
  );
}
