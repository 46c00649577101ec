// E2B's SDKs pause, fork and snapshot a sandbox. test_sdks.py runs this as it does e2b.mjs.
import assert from 'node:assert/strict'
import { after, test } from 'node:test'
import { Sandbox } from '@e2b/code-interpreter'

for (const name of ['E2B_API_URL', 'E2B_SANDBOX_URL']) {
  assert.equal(new URL(process.env[name]).hostname, '127.0.0.1')
}

const patient = { timeoutMs: 1_200_000, requestTimeoutMs: 1_200_000 }
const sandbox = await Sandbox.create(patient)
const value = async (box, code) => (await box.runCode(code, patient)).text
await value(sandbox, 'x = 41')
after(() => sandbox.kill())

test('a paused sandbox comes back with its variables', async () => {
  assert.deepEqual([await sandbox.pause(), await sandbox.pause(), await sandbox.isRunning()], [true, false, false])
  assert.equal((await sandbox.getInfo()).state, 'paused')
  await sandbox.connect(patient)
  assert.equal(await value(sandbox, 'x + 1'), '42')
})

test('a fork goes its own way', async () => {
  const [fork] = await sandbox.fork(patient)
  assert.deepEqual([await value(fork, 'x += 9; x'), await value(sandbox, 'x')], ['50', '41'])
  assert.ok(await fork.kill())
})

test('a snapshot is a template, whose sandboxes get new variables', async () => {
  const { snapshotId } = await sandbox.createSnapshot({ name: 'prepared' })
  assert.deepEqual(await sandbox.listSnapshots().nextItems(), [{ snapshotId, names: ['prepared'] }])
  const built = await Sandbox.create('prepared', { ...patient, envs: { ADD: '2' } })
  assert.equal(await value(built, 'import os; x + int(os.environ["ADD"])'), '43')
  assert.deepEqual([await built.kill(), await Sandbox.deleteSnapshot(snapshotId)], [true, true])
})
