// Starts the console, and reports the failures that no view handled itself.

import { ApiError } from "./api/client.js";
import { resume } from "./api/identity.js";
import { explain, isAbort } from "./lib/errors.js";
import { guardPage } from "./lib/guard.js";
import { applyTheme } from "./lib/theme.js";
import { toast } from "./lib/toast.js";
import { showShell } from "./views/shell.js";
import { showSignIn } from "./views/sign-in.js";

addEventListener("unhandledrejection", (event) => {
  const error = event.reason;
  if (isAbort(error)) {
    event.preventDefault();
  } else if (error instanceof ApiError) {
    event.preventDefault();
    toast(explain(error));
  }
});

// A file dropped beside the composer would otherwise replace the page.
for (const type of ["dragover", "drop"]) addEventListener(type, (event) => event.preventDefault());

applyTheme();
guardPage();
if (resume()) showShell();
else showSignIn(showShell);
