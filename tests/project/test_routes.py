"""Which routes of a server lead to its model, and what each reads from a request."""

import pytest

from tfdoctor.project.code.routes import MOST_ROUTES, routes_to_a_model

POST = "@app.route('/p', methods=['GET', 'POST'])\ndef p():\n"


@pytest.fixture
def routes(tmp_path):
    def read(text, running=()):
        (tmp_path / "app.py").write_bytes(text if isinstance(text, bytes) else text.encode())
        return {str(route): list(route.fields) for route in routes_to_a_model(tmp_path, running)}

    return read


@pytest.mark.parametrize(
    ("text", "fields"),
    [
        (POST + " request.files['image'].save('x')", [("files", "image")]),
        (POST + " flask.request.files.getlist('file[]')", [("files", "file[]")]),
        (POST + " model(request.form.get('age'), request.form['age'])", [("form", "age")]),
        (POST + " sent = request.get_json(force=True)\n model(sent['text'])", [("json", "text")]),
        (POST + " print 'Python 2'\n model(request.json['text'])", [("json", "text")]),
        ((POST + " request.files['image']\r\n").encode("utf-16"), [("files", "image")]),
        ("@app.post('/p')\nasync def p(a: UploadFile, b: str = Form(...)): pass", [("files", "a"), ("form", "b")]),
        ("class In(BaseModel):\n a: str\n b: int = 2\n@app.post('/p')\ndef p(x: In): model(x)", [("json", "a")]),
        ("api = APIRouter(prefix='/p')\n@api.post('')\ndef p(text: str): model(text)", [("query", "text")]),
    ],
)
def test_the_fields_of_a_route(routes, text, fields):
    assert routes(text) == {"POST /p": fields}


@pytest.mark.parametrize(
    "text",
    [
        POST + " users.delete(request.form['name'])",
        POST + " model(1)",
        POST + " model(request.form['a\"\\r\\nb'])",
        "@app.post('/p/<name>')\ndef p(name): request.files['image']",
        "@app.post(ADDRESS)\ndef p(): request.files['image']",
        "@app.post('/p')\ndef p(:",
        b"\0\xff" * 9,
    ],
)
def test_no_request_is_made_up_for_any_other(routes, text):
    assert routes(text) == {}


def test_the_running_script_comes_first_and_the_number_is_limited(routes, tmp_path):
    (tmp_path / "served.py").write_text("@app.route('/ask')\ndef ask(): model(request.args['q'])")
    many = "".join(f"@app.post('/{number}')\ndef p(): request.files['a']\n" for number in range(20))
    found = list(routes(many, [str(tmp_path / "served.py")]))
    assert (found[0], len(found)) == ("GET /ask", MOST_ROUTES)
