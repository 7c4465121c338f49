import pytest

from orchestrator.core import secrets


def test_only_values_that_look_secret_are_masked():
    text = (
        "export API_KEY='abc def!' # mine\r\nHOST=localhost\nDEBUG=true\nPORT=8080\nMODEL=openai/gpt-4o-mini\n"
        "URL=postgres://me:pa55word@db/app\nSESSION=f00dfacef00dface42\nAUTH_ON=true\nAUTH_URL=http://sso\n"
        '{"name": "shop", "client_secret": "zzzzzzzz"}\n'
    )
    found = secrets.values(text)
    assert found == {"abc def!", "pa55word", "f00dfacef00dface42", "zzzzzzzz"}
    assert secrets.Masker(found)("me:pa55word@localhost") == "me:[secret]@localhost"


def test_logins_in_a_tools_settings_are_told_from_its_names_and_hashes():
    text = """\
remote.origin.url=https://me:pa55word@example.com/a.git
remote.fork.url=https://ghp_0123456789abcdefghij:x-oauth-basic@example.com/a.git
remote.ssh.url=git@example.com:team/a1b2c3d4e5f6a7b8.git
remote.work.url=https://contoso-engineering@example.com/a.git
remote.azure.url=https://contoso-engineering-team@example.com/a.git
http.extraheader=AUTHORIZATION: basic eC1hY2Nlc3M6eA==
branch.main.merge=refs/heads/0123456789abcdef0123
user.signingkey=3AA5C34371567BD2
credential.helper=!f() { echo password=$TOKEN_FROM_ENV; }; f
//example.com/:_authToken=npm_abcDEF123\r
//example.org/:_authToken=${NPM_TOKEN}
npmAuthToken: "yarn-0123456"
<password>maven-s3cret</password><password>password</password>
"""
    assert secrets.logins(text) == {
        "pa55word",
        "ghp_0123456789abcdefghij",
        "eC1hY2Nlc3M6eA==",
        "npm_abcDEF123",
        "yarn-0123456",
        "maven-s3cret",
    }


def test_numbers_and_words_in_code_are_never_garbled():
    settings = (
        "MAX_TOKENS=100000\nKEY_SIZE=409600\nAUTHOR=Johnny\nBYPASS=enabled\nDB_PASS=123456\nSECRET=dragon\n"
    )
    assert secrets.values(settings) == {"123456", "dragon"}
    mask = secrets.Masker(secrets.values(settings))
    assert secrets.Masker(["correcthorsebattery"])("%3Acorrecthorsebattery") == "%3A[secret]"
    code = "limit = 1000000; id = 1234567; snapdragon = dragons"
    assert mask(code) == code and mask("me:123456@db 'dragon'") == "me:[secret]@db '[secret]'"


@pytest.mark.parametrize(
    ("assignment", "secret"),
    [
        ("STRIPE_SECRET_KEY=made-up", True),
        ("PGPASSWORD=made-up", True),
        ("npm_config__authToken=made-up", True),
        ("SLACK_WEBHOOK_URL=https://example.invalid/a", True),
        ("DATABASE_URL=postgres://me:pw@db/app", True),
        ("REDIS_URL=redis://:made-up@db", True),
        ("ORIGIN=https://madeuptoken@example.invalid", True),
        ("CONNECTION=Server=db;Password=made-up", True),
        ("MINE=ghp_0123456789abcdefghij", True),
        ("MINE=" + "aB3" * 11, True),
        ("SESSION=" + "x9Kq7Hs0aZTm4/" * 3 + "==", True),
        ("HOOK=https://example.invalid/T0/B0/abcdefGHIJKL0123", True),
        ("BLOB=https://example.invalid/c?sv=1&sig=made-up", True),
        ("DB=me:made-up@tcp(db:3306)/app", True),
        ("DB=jdbc:oracle:thin:me/made-up@db", True),
        ("HTTP_PROXY=me:made-up@proxy:80", True),
        ('ACCOUNT={"private_key": "made-up"}', True),
        ("IMAGE=node:20@sha256:12ab", False),
        ("BRANCH=feature/SHOP-123-add-a-longer-name-than-most", False),
        ("DOCS=https://example.invalid/commit/" + "a1" * 20, False),
        ("TMPDIR=/var/folders/Ab1Cd2Ef3Gh4Ij5Kl6Mn7Op8Qr9St0/T", False),
        ("DATABASE_URL=postgres://me@localhost/app", False),
        ("MAX_TOKENS=100000", False),
        ("GIT_AUTHOR_NAME=Someone", False),
        ("GOPRIVATE=example.invalid", False),
        ("USE_AUTH=true", False),
        ("COMMIT=" + "a1" * 20, False),
        ("PATH=/opt/task-runner-0123456789/bin", False),
    ],
)
def test_a_variable_is_secret_by_its_name_or_its_value(assignment, secret):
    assert secrets.is_secret_variable(*assignment.split("=", 1)) == secret


@pytest.mark.parametrize(
    ("settings", "kept"),
    [
        ("registry=http://m:4873/\r\n//m:4873/:_authToken=short\r\n", "registry=http://m:4873/\r\n"),
        ("[global]\nindex-url = https://me:p@ss@m/simple\n", "[global]\nindex-url = https://m/simple\n"),
        (
            '[registries.m]\ntoken = "x"\nindex = "sparse+https://m/"\n',
            '[registries.m]\nindex = "sparse+https://m/"\n',
        ),
        ("npmAuthToken: abc\nnodeLinker: pnp\n", "nodeLinker: pnp\n"),
        ("repoPassword=abc\norg.gradle.caching=true\n", "org.gradle.caching=true\n"),
        ("<s><servers>\n<password>x</password>\n</servers><mirrors/></s>", "<s><mirrors/></s>"),
        ("<proxy><host>p</host><password>x</password></proxy>", "<proxy><host>p</host></proxy>"),
        ('<a><api.key>x</api.key><add key="http_proxy.password" value="x" /></a>', "<a></a>"),
        ('"//m/:_authToken" "x"\n_auth "x"\nregistry "http://m"\n', 'registry "http://m"\n'),
        ("a:\n  npmAuthToken: >-\n    x\n  b: c\n", "a:\n  b: c\n"),
        ("nexusPass x\nsigningKey=x\\\nx\n\na b\n", "\na b\n"),
        (
            "credentials {\n  username 'me'; password 'x' }\n",
            "credentials {\n  username 'me'; password '' }\n",
        ),
        ('{"config": {"github-oauth": {\n"m": "x"}, "a": 1}}', '{"config": {"a": 1}}'),
        ('{"config":\n{"a": 1}}', '{"config":\n{"a": 1}}'),
        ('STRIPE = "sk_live_0123456789ab"\nproxy = me:x@p:80\n', "proxy = p:80\n"),
        ("- https://m/t/ab-0123456789-0123456789/me\n", "- https://m/me\n"),
    ],
)
def test_settings_lose_their_logins_and_keep_the_rest(settings, kept):
    assert secrets.without_logins(settings) == kept
