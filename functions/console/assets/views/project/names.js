// The ids of users and the names of notes: any text that can stand as one part of a path.

const USER_LENGTH = 128;
const NOTE_LENGTH = 64;

/** A browser resolves `.` and `..` in a path, so a request for either would go to another route. @param {string} what @param {string} text @param {number} length */
function check(what, text, length) {
  if (!text) throw new Error(`${what} cannot be empty.`);
  if (text === "." || text === "..") throw new Error(`${what} cannot be just “${text}”.`);
  if ([...text].length > length) throw new Error(`${what} has at most ${length} characters.`);
  if (/[\p{Cc}\p{Cs}]/u.test(text))
    throw new Error(`${what} cannot hold tabs, line breaks or other control characters.`);
  return text;
}

/** Gives it back untrimmed, since ids are compared exactly, or throws. @param {string} user */
export function checkedUser(user) {
  return check("A user's id", user, USER_LENGTH);
}

/** @param {string} name */
export function checkedNoteName(name) {
  if (name.includes("/")) throw new Error("A note's name cannot hold a “/”.");
  return check("A note's name", name, NOTE_LENGTH);
}

/** @param {string} user */
export function userPath(user) {
  return `users/${encodeURIComponent(checkedUser(user))}`;
}
