// The API's objects, as generated from its OpenAPI document, and a few names for parts of them.

import type { Event, FileRef, PageMeta } from "../../../../clients/typescript/types.js";

export type * from "../../../../clients/typescript/types.js";

export type Page<T> = { items: T[]; meta: PageMeta };
export type StoredFile = FileRef & { path?: string | null };
export type Call = { name: string; input: unknown };
export type SessionEvent = Event;
export type EventOf<T extends Event["type"]> = Extract<Event, { type: T }>;
export type Delta = EventOf<"agent.thinking.delta" | "agent.message.delta">;
export type TerminalEvent = EventOf<"turn.completed" | "turn.cancelled" | "turn.failed">;
