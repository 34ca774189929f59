// What the worker provides to a JavaScript skill.
declare module "skillpkg" {
  export class SkillError extends Error {
    constructor(code: string, message: string, hint?: string, data?: unknown);
    code: string;
    hint?: string;
    data?: unknown;
  }
}
