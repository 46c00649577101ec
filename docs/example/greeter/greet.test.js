const assert = require('node:assert');
const test = require('node:test');
const greet = require('./greet');

test('a name cannot add markup', () => {
  assert.strictEqual(greet('<b>'), '<h1>Hello, &lt;b&gt;!</h1>\n');
});
