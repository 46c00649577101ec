module.exports = name => `<h1>Hello, ${name}!</h1>\n`;
