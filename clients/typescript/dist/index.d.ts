export type * from "../types.js";
export { Myelin } from "./client.js";
export { ToolRunner, type Call, type Handlers } from "./runner.js";
export { Stream } from "./stream.js";
export { MyelinError, type ClientOptions, type KeyedOptions, type Options } from "./transport.js";
