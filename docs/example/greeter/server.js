const http = require('node:http');
const greet = require('./greet');

http.createServer((request, response) => {
  const name = new URL(request.url, 'http://localhost').searchParams.get('name') ?? 'world';
  response.setHeader('Content-Type', 'text/html; charset=utf-8');
  response.end(greet(name));
}).listen(3000, '127.0.0.1');
