"""Credentials are masked, and nothing else is."""

import pytest

from opbuild.config.load import Options, load
from opbuild.engine.process import Command
from opbuild.model import Failure, credentials
from opbuild.model.credentials import redact, redact_json


def test_a_json_value_is_masked_at_every_depth():
    value = {
        "steps": [{"reason": "https://me:hunter2@cache is down", "seconds": 1.5, "log": None}],
        "flags": ("--remote_header", "a=hun ter2", "-O2"),
    }
    assert redact_json(value) == {
        "steps": [{"reason": "https://***@cache is down", "seconds": 1.5, "log": None}],
        "flags": ["--remote_header", "a=***", "-O2"],
    }


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("grpcs://me:hunter2@cache:1/a@b", "grpcs://***@cache:1/a@b"),
        ("https://me:hun@ter2@cache", "https://***@cache"),
        ("x @ git+https://hunter2@host/x.git@v1", "x @ git+https://***@host/x.git@v1"),
        ("https://host/x.whl?a=1&access_token=hunter2", "https://host/x.whl?a=1&access_token=***"),
        ("--remote_header=x-key=hunter2 --jobs=2", "--remote_header=x-key=*** --jobs=2"),
        ("'--bes_header=Authorization=Bearer hunter2'", "'--bes_header=Authorization=***'"),
        ("--remote_cache_header a=hunter2 -- //x", "--remote_cache_header a=*** -- //x"),
        ('["--remote_header", "a=hunter2", "--x"]', '["--remote_header", "a=***", "--x"]'),
        ("https://me:hun/ter2@cache/x", "https://***@cache/x"),
        ("--remote_cache=me:hunter2@cache:9092", "--remote_cache=***@cache:9092"),
        ("curl -H 'Authorization: Bearer hunter2' x", "curl -H 'Authorization: ***' x"),
        ("--remote_header=a=Bearer hunter2 //x:y", "--remote_header=a=*** //x:y"),
        ('be "--remote_header=a=hun ter2": write', 'be "--remote_header=a=***": write'),
        ('{"a":"http://a","b":"x@y"}', '{"a":"http://a","b":"x@y"}'),
        ("@org_tensorflow//a:b https://host/a@b", "@org_tensorflow//a:b https://host/a@b"),
    ],
)
def test_credentials_are_masked(text, shown):
    assert redact(text) == redact(shown) == shown


def test_a_commands_header_is_masked_whatever_it_holds():
    words = ["bazel", "--remote_header=a=it's \"hunter2", "--bes_header", "b=hun ter2", "//x"]
    assert str(Command(words)) == "bazel '--remote_header=a=***' --bes_header 'b=***' //x"


@pytest.mark.parametrize(
    "line",
    [
        'remote_cache = "https://me:hunter2@cache',
        'remote_cache = ["https://me:hunter2@cache"]',
        'flags = "--remote_header=a=hunter2"',
    ],
)
def test_a_config_error_does_not_quote_a_credential(tmp_path, line):
    (tmp_path / "opbuild.toml").write_text(f"[bazel]\n{line}\n")
    with pytest.raises(Failure, match="line 2") as caught:
        load(Options(tmp_path))
    assert "hunter2" not in repr(caught.value.findings)


# The test replaces `***` with a secret, and `<>` with a scheme such as `Bearer`.
HEADERS = [
    '{"Authorization": "<>***", "Accept": "*/*"}',
    "{'Authorization': '<>***', 'Accept': '*/*'}",
    '{"authorization":"<>***"}',
    "{b'Authorization': b'<>***'}",
    r'"{\"Authorization\": \"<>***\", \"a\": 1}"',
    r'"{\\\"Authorization\\\": \\\"<>***\\\"}"',
    '{"headers": {"Authorization": ["<>***"]}}',
    '{"Authorization": [\n    "<>***"\n]}',
    'headers["Authorization"] = "<>***"',
    'headers = { Authorization = "<>***" }',
    "AUTHORIZATION: <>***",
    "> authorization:\t<>***\r\n> accept: */*",
    "Proxy-Authorization: <>***",
    "HTTP_AUTHORIZATION=<>*** --jobs=2",
    r'"curl -H \"Authorization: <>***\" x"',
    "git -c 'http.extraHeader=Authorization: <>***' fetch",
    "git -c http.https://host/.extraheader='Anything: <>***' fetch",
    "    extraheader = AUTHORIZATION: <>***",
    "--remote_header=Authorization=<>*** //x:y",
    r'"[\"--remote_header=a=<>***\", \"-c\"]"',
    '["--remote_header","a=<>***"]',
    "X-Api-Key: <>***",
    '{"x-buildbuddy-api-key": "<>***"}',
    "X-Amz-Security-Token: <>***",
    "X-JFrog-Art-Api: <>***",
    "curl --header 'PRIVATE-TOKEN: <>***' https://host",
    "JOB-TOKEN: <>***",
    "apikey: <>***",
]


@pytest.mark.parametrize("scheme", ["", "Bearer ", "basic ", "ApiKey ", "SCRAM-SHA-256 "])
@pytest.mark.parametrize("header", HEADERS)
def test_a_header_is_masked_whatever_its_scheme(header, scheme):
    text = header.replace("<>***", f"{scheme}aHVu+dGVy/Mg==")
    shown = header.replace("<>", "")
    assert redact(f"before\n{text}\nafter 'it'") == f"before\n{shown}\nafter 'it'"
    assert redact(shown) == shown


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("[('Authorization', 'Bearer hunter2')]", "[('Authorization', '***')]"),
        ('Authorization: Digest user="me", response="hunter2" x', "Authorization: *** x"),
        ("Authorization: AWS4-HMAC-SHA256 Credential=a, Signature=b", "Authorization: ***"),
        ('Authorization: Bearer "hunter2"', "Authorization: ***"),
        ("\u0130\u0130 Authorization: Bearer hunter2", "\u0130\u0130 Authorization: ***"),
        (r'{"Authorization": "Token token=\"hunter2\""}', '{"Authorization": "***"}'),
        ("Cookie: theme=dark; session=hunter2", "Cookie: ***"),
        (
            "retries exceeded with url: /x?sig=hunter2&a=1",
            "retries exceeded with url: /x?sig=***&a=1",
        ),
    ],
)
def test_a_value_of_several_parts_is_masked_whole(text, shown):
    assert redact(text) == redact(shown) == shown


@pytest.mark.parametrize("line_end", ["\n", "\r", "\r\n"])
@pytest.mark.parametrize(
    "cut_short",
    [
        "Authorization:",
        "Authorization: Bearer",
        '{"Authorization": "Bearer hunter2',
        "'--remote_header=a=hunter2",
        '--remote_header=a="hunter2',
        "https://me:hun/ter",
    ],
)
def test_a_mask_ends_with_its_line(cut_short, line_end):
    rest = f"{line_end}a.cc:1@x: error: 'b' and \"c\"{line_end}"
    assert redact(cut_short + rest).endswith(rest)


@pytest.mark.parametrize(
    "text",
    [
        "authorization.cc:12:3: error: 'Authorization' does not name a type",
        "a.cc: In member function 'bool Authorization::Check(Token)':",
        "   12 |   case Kind::Authorization: return authorization==nullptr;",
        "   13 |   for (auto& authorization : all) cookie = api_key;",
        "   14 |   return ok?a&&key==1:0;  // https://host/page",
        "ops/authorization: Permission denied",
        "cannot open 'authorization': No such file or directory",
        "/usr/bin/x86_64-linux-gnu-ld: cannot find -lx-key",
        "apt-key: not found",
        'provides = ["Authorization", "Other"]',
        "error: expected primary-expression before ')' token",
        "    return sorted(names, key=lambda name: name)  # the key thing, a token effort",
        "-DPAD_TOKEN=blank -DEOS_TOKEN=50256 -DSORT_KEY=name -DUSE_AUTH=true -DMONKEY=capuchin1",
        "--token-file secrets.txt --password --other --private-key=/keys/a.pem --bypass=always",
        "TOKEN=$MY_TOKEN -DSECRET=<digest> auto token=tokens[0];",
        "docker run -u 1000:1000 image",
        "docker://ubuntu ubuntu:22.04@sha256:0123456789abcdef",
    ],
)
def test_ordinary_output_is_left_alone(text):
    assert redact(text) == text


@pytest.mark.parametrize(
    "shown",
    [
        "gen --token=*** --out a.h",
        "gen --api-key *** --out a.h",
        "gen --password '***' a.h",
        'command = ["gen", "--token", "***", "a.h"]',
        "g++ -DAPI_KEY=*** -DN=1",
        r"g++ -DLICENSE_KEY=\"***\" a.cc",
        "--action_env=GITHUB_TOKEN=*** //x",
        'defines = ["DB_PASSWORD=***", "N=1"]',
        "env AWS_SECRET_ACCESS_KEY=*** aws",
        "host=db password=*** port=1",
        "curl -u *** https://host",
    ],
)
def test_a_value_is_masked_where_its_name_says_that_it_is_secret(shown):
    secret = "me:hunter2/x+" if "curl" in shown else "hunter2/x+"
    assert redact(shown.replace("***", secret)) == redact(shown) == shown


def test_a_commands_option_masks_the_word_after_it():
    words = ["gen", "--token", "hunter2", "--password=it is hunter2", "--jobs", "4000"]
    assert str(Command(words)) == "gen --token '***' '--password=***' --jobs 4000"


def test_a_remembered_secret_is_masked_when_it_stands_alone(monkeypatch):
    monkeypatch.setattr(credentials, "_remembered", [])
    given = ["API_KEY=first-secret", "--token", "second-secret", "https://me:third%20secret@host"]
    credentials.remember([*given, "DB_PASSWORD=my-project", "N=ordinary-value"], "/my-project")
    text = "first-secret second-secret third secret in my-project: ordinary-value"
    assert redact(text) == "*** *** *** in my-project: ordinary-value"


def test_a_json_member_named_like_a_header_is_masked():
    value = {"Authorization": "Bearer hunter2", "cache_key": "5d41"}
    assert redact_json(value) == {"Authorization": "***", "cache_key": "5d41"}
