/** In the order of linnet_code, from 1. */
export const CODES = [
  "INVALID_ARGUMENT",
  "NOT_FOUND",
  "IO_ERROR",
  "INVALID_FILE",
  "INVALID_MODEL",
  "UNSUPPORTED",
  "OUT_OF_MEMORY",
  "DEVICE_ERROR",
  "STOPPED",
] as const;

export type ErrorCode = (typeof CODES)[number];

export class LinnetError extends Error {
  override readonly name = "LinnetError";

  constructor(
    readonly code: ErrorCode,
    message: string,
  ) {
    super(message);
  }
}

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}
