// Runs cells of JavaScript or TypeScript in one Node, with the requests and parts that runner.py
// describes. As in a browser's console, "await" works, and "let" may be repeated.
'use strict';
const fs = require('fs');
const inspector = require('inspector');
const Module = require('module');
const net = require('net');
const {pathToFileURL} = require('url');
const util = require('util');
const vm = require('vm');

const REQUESTS = 3, RESULTS = 4, HEADER_SIZE = 16;
const VALUE = 0, LAST = 7, ERROR = 8, DONE = 11;
const MAX_TEXT = 4 << 20, MAX_ERROR_TEXT = 100000;
const COMMENT = /\/\/.*\n|\/\*[^]*?\*\//g;
const IMPORT = new RegExp(String.raw`^import(?:((?:[\w$\s,{}*]|${COMMENT.source})+?)\bfrom)?\s*` +
                          String.raw`(['"][^'"\n]+['"])(?:\s*with\s*(\{[^}]*\}))?`);

const session = new inspector.Session();
let served = false;
let interrupt = () => {};

async function* readRequests() {
    let waiting = Buffer.alloc(0);
    for await (const piece of new net.Socket({fd: REQUESTS, writable: false})) {
        waiting = Buffer.concat([waiting, piece]);
        while (waiting.length >= HEADER_SIZE) {
            const count = waiting.readUInt32LE(0), body = HEADER_SIZE + waiting.readUInt32LE(8);
            const end = body + waiting.readUInt32LE(12);
            if (waiting.length < end)
                break;
            const strings = waiting.toString('utf8', HEADER_SIZE, body).split('\0').slice(0, -1);
            yield {
                words: strings.slice(0, count),
                variables: strings.slice(count).map(variable => variable.split(/=(.*)/s)),
                code: waiting.toString('utf8', body, end),
            };
            waiting = waiting.subarray(end);
        }
    }
}

function send(kind, data = '') {
    const bytes = Buffer.from(data);
    const part = Buffer.concat([Buffer.from(Uint32Array.of(kind, bytes.length).buffer), bytes]);
    for (let sent = 0; sent < part.length;)
        sent += fs.writeSync(RESULTS, part, sent);
}

// Whether a reserved word between these two would be one, and not in a string, a comment or a key.
function isKeyword(before, after) {
    try {
        new vm.Script(`async function cell() {${before}enum${after}\n}`);
        return false;
    } catch (error) {
        return error.message === 'Unexpected reserved word';
    }
}

function translateStatement(_statement, clause = '', name, attributes = '{}') {
    const bindings = clause.replace(COMMENT, '').match(/\{[^}]*\}|\*\s*as\s+[\w$]+|[\w$]+/g);
    const patterns = (bindings || ['{}']).map(binding => {
        if (binding.startsWith('{'))
            return binding.replace(/\s+as\s+/g, ': ');
        return binding.startsWith('*') ? binding.replace(/\*\s*as/, '') : `{default: ${binding}}`;
    });
    const call = `await __import(${name}, {with: ${attributes}})`;
    return 'const ' + patterns.map(pattern => `${pattern} = ${call}`).join(', ');
}

// Only a module can import, so each import becomes a call.
function translateImports(code) {
    let done = '';
    for (let found; (found = /\bimport\b/.exec(code));) {
        done += code.slice(0, found.index);
        code = code.slice(found.index);
        const translated = code.replace(IMPORT, translateStatement)
                               .replace(/^import(?=\s*\()/, '__import');
        if (translated !== code && isKeyword(done, code.slice('import'.length)))
            code = translated;
        done += code[0];
        code = code.slice(1);
    }
    return done + code;
}

// Imports as a module in the folder would. What only require() finds, such as the system's
// packages or a file without its ending, is imported too.
function createImport(folder) {
    const module = new Module();
    module._compile('module.exports = (name, options) => import(name, options)',
                    `${folder}/cell.js`);
    return (name, options) => module.exports(name, options).catch(error => {
        if (!['ERR_MODULE_NOT_FOUND', 'ERR_UNSUPPORTED_DIR_IMPORT'].includes(error.code))
            throw error;
        return module.exports(pathToFileURL(globalThis.require.resolve(name)).href, options);
    });
}

function requireBabel(name) {
    try {
        return globalThis.require(`@babel/${name}`);
    } catch (error) {
        throw error.code !== 'MODULE_NOT_FOUND' ? error : new Error(
            'TypeScript needs the packages @babel/core and @babel/plugin-transform-typescript');
    }
}

// Types are removed, and not checked. Debian's npm brings Babel along.
function translateTypeScript(code) {
    // An import that this cell does not use may be meant for the next.
    const plugins = [[requireBabel('plugin-transform-typescript'), {onlyRemoveTypeImports: true}]];
    const options = {plugins, babelrc: false, configFile: false, browserslistConfigFile: false,
                     retainLines: true, highlightCode: false};
    return requireBabel('core').transformSync(code, options).code.replace(/export \{\};$/, '');
}

// The value that the inspector's description stands for.
function retrieve({objectId, value, unserializableValue}) {
    let retrieved;
    globalThis.__retrieve = it => { retrieved = it; };
    session.post('Runtime.evaluate', {expression: '__retrieve'}, (_error, {result}) =>
        session.post('Runtime.callFunctionOn', {
            objectId: result.objectId, functionDeclaration: 'function (it) { this(it); }',
            arguments: [{objectId, value, unserializableValue}],
        }));
    delete globalThis.__retrieve;
    return retrieved;
}

function evaluate(code) {
    return new Promise((resolve, reject) => {
        const settle = (error, answer) => {
            if (error)
                reject(new Error(error.message));
            else if (answer.exceptionDetails)
                reject(retrieve(answer.exceptionDetails.exception));
            else
                resolve(retrieve(answer.result));
        };
        interrupt = () => reject(new Error('the cell was interrupted'));
        const expression = translateImports(code);
        const post = () => session.post('Runtime.evaluate',
                                        {expression, replMode: true, objectGroup: 'cell'}, settle);
        // Only this can interrupt a loop that never waits.
        vm.runInNewContext('post()', {post}, {breakOnSigint: true});
    });
}

function describeError(error) {
    const texts = error instanceof Error ? [error.name, error.message, error.stack]
                                         : ['Error', util.inspect(error), ''];
    texts[2] = String(texts[2]).replace(/\n +at .*(node:inspector|runner\.js)[^]*/, '');
    return texts.map(text => String(text).slice(0, MAX_ERROR_TEXT).replace(/\0/g, '')).join('\0');
}

async function runCell({words: [, cellName], variables, code}) {
    const before = variables.map(([name]) => [name, process.env[name]]);
    let status = 0;
    for (const [name, value] of variables)
        process.env[name] = value;
    try {
        const value = await evaluate(cellName.endsWith('.ts') ? translateTypeScript(code) : code);
        if (value !== undefined) {
            const text = served && typeof value === 'string' ? value : util.inspect(value);
            send(LAST);
            send(VALUE, text.slice(0, MAX_TEXT));
        }
    } catch (error) {
        send(ERROR, describeError(error));
        status = 1;
    }
    session.post('Runtime.releaseObjectGroup', {objectGroup: 'cell'});
    for (const [name, value] of before) {
        if (value === undefined)
            delete process.env[name];
        else
            process.env[name] = value;
    }
    for (const stream of [process.stdout, process.stderr])
        await new Promise(resolve => stream.write('', resolve));
    send(DONE, Int32Array.of(status, 0, 0).buffer);
}

function open([, folder, ...options]) {
    served = options.includes('served');
    fs.mkdirSync(folder, {recursive: true});
    process.chdir(folder);
    globalThis.require = Module.createRequire(`${folder}/`);
    globalThis.__import = createImport(folder);
    session.connect();
    process.on('SIGINT', () => interrupt());
    // A timer or a promise that a cell has left behind must not end the context.
    process.on('uncaughtException', error => console.error(error));
}

(async () => {
    for await (const request of readRequests())
        await (request.words[0] === 'open' ? open(request.words) : runCell(request));
})();
