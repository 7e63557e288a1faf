// The API's reference, drawn from its OpenAPI description.

import { byId, make, table } from "./elements.js";

const description = await (await fetch("openapi.json")).json();
const resolved = (schema) => (schema.$ref ? description.components.schemas[schema.$ref.split("/").pop()] : schema);
const schemaOf = (message) => resolved(Object.values(message.content)[0].schema);
const withCode = (text) => text.split("`").map((part, i) => (i % 2 ? make("code", part) : part));

function typeOf(schema) {
  if (schema.anyOf) return schema.anyOf.filter((each) => each.type !== "null").map(typeOf).join(" or ");
  if (schema.items) return schema.maxItems === 1 ? typeOf(schema.items) : `list of ${typeOf(schema.items)}s`;
  return schema.contentMediaType || schema.format === "binary" ? "file" : resolved(schema).type;
}

// A row for each property, and for those of the objects inside it.
function rowsOf(schema, isRequest, prefix = "") {
  const isRequired = (name) => schema.required?.includes(name) ?? false;
  const properties = Object.entries(schema.properties ?? {}).sort(([x], [y]) => isRequired(y) - isRequired(x));
  return properties.flatMap(([name, property]) => {
    const notes = withCode(property.description ?? "");
    if (isRequest && isRequired(name)) notes.push(" ", make("span.badge", "required"));
    if (property.default) notes.push(` Default: ${property.default}.`);
    const value = property.anyOf?.[0] ?? property;
    const inner = resolved(value.items ?? value);
    const row = [make("code", prefix + name), typeOf(property), make("span", ...notes)];
    return [row, ...rowsOf(inner, isRequest, `${prefix}${name}${value.items ? "[]" : ""}.`)];
  });
}

byId("example").textContent = `curl -H "Authorization: Bearer $SELLION_TOKEN" \\
  -F scan=@visitor.png -F camera=@intrinsics.json ${new URL("v1/identify", location)}`;

for (const [path, operations] of Object.entries(description.paths)) {
  for (const [method, { description: purpose, requestBody, responses, "x-roles": roles }] of Object.entries(operations)) {
    const section = make("section.card", make("h2", make("span.badge", method.toUpperCase()), ` ${path}`));
    section.append(make("p", ...withCode(purpose)), make("p.hint", roles ? `Roles: ${roles.join(", ")}.` : ""));
    if (requestBody) section.append(table("fields", ["Field", "", ""], rowsOf(schemaOf(requestBody), true)));
    const reply = rowsOf(schemaOf(responses[200]), false);
    if (reply.length) section.append(table("fields", ["Reply", "", ""], reply));
    byId("reference").append(section);
  }
}
