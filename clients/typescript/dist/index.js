// A client of Myelin's /v1 API, for browsers and Node.
export { Myelin } from "./client.js";
export { ToolRunner } from "./runner.js";
export { Stream } from "./stream.js";
export { MyelinError } from "./transport.js";
