import assert from "node:assert/strict";
import { isLeapYear } from "./leap.mjs";

assert.equal(isLeapYear(2024), true);
assert.equal(isLeapYear(2023), false);
assert.equal(isLeapYear(1900), false, "1900 was not a leap year");
assert.equal(isLeapYear(2000), true, "2000 was a leap year");
console.log("all tests pass");
