// The pages about agents and their schedules.

/** @import { PageEntry } from "../view.js" */
import { agentView } from "./agent.js";
import { agentsView } from "./agents.js";
import { compareView } from "./compare.js";
import { editorView } from "./editor.js";
import { scheduleView } from "./schedule.js";
import { schedulesView } from "./schedules.js";

/** @type {PageEntry[]} */
export const PAGES = [
  {
    path: "agents",
    label: "Agents",
    icon: "agent",
    scope: "agents:read",
    view: agentsView,
    detail(context, id) {
      if (id === "new") return editorView(context, null);
      const view = context.query.get("view");
      return (view === "edit" ? editorView : view === "compare" ? compareView : agentView)(context, id);
    },
  },
  {
    path: "schedules",
    label: "Schedules",
    icon: "calendar",
    scope: "schedules:read",
    view: schedulesView,
    detail: scheduleView,
  },
];
