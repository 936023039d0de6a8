// The chosen image. It is uploaded once for each way of preparing it, and never again.
//
// The service answers with the small picture that the model sees. That picture passes through
// preprocessing unchanged, so it stands in for the original in every later request.

import { call, modelPath } from "./api.js";

const ABOUT_THE_FILE = ["empty_image", "corrupt_image", "unsupported_format", "image_too_large", "request_too_large"];
// The service takes these for a malformed request, and gives advice that is meant for programs.
const NOT_AN_IMAGE = ["no_image", "invalid_json", "invalid_base64", "too_many_images"];

/** A fault of the file itself, which is the same for every model. */
export class FileProblem extends Error {}

export class Source {
  /** The bytes are read at once, so that it no longer matters if the file is moved. */
  static async of(file, url) {
    const bytes = await file.arrayBuffer().catch(() => {
      throw new FileProblem(`${file.name} cannot be read. It may be a folder, or have been moved.`);
    });
    if (!bytes.byteLength) throw new FileProblem(`${file.name} is empty, or a folder. Choose an image file.`);
    return new Source(new Blob([bytes]), file.name, url);
  }

  constructor(blob, name, url) {
    Object.assign(this, { blob, name, url, previews: new Map() });
  }

  /** The `blob` that this model sees, and the model `version` if the service had to be asked. */
  async previewFor(model, signal) {
    const rule = JSON.stringify(model.meta.preprocessing);
    if (this.previews.has(rule)) return { blob: this.previews.get(rule) };
    try {
      const preview = await call(modelPath(model, "preview"), { body: this.blob, signal });
      if (preview.version === model.version) this.previews.set(rule, preview.blob);
      return preview;
    } catch (error) {
      if (NOT_AN_IMAGE.includes(error.code)) throw new FileProblem(`${this.name} is not an image. Choose a photo, such as a JPEG or a PNG.`);
      if (ABOUT_THE_FILE.includes(error.code) || error.status === 413) throw new FileProblem(`${this.name}: ${error.message}`);
      throw error;
    }
  }
}
