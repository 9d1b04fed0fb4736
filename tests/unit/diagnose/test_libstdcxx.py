import pytest

from opbuild.diagnose.libstdcxx import old_libstdcxx
from support.facts import Words

FIRST_GCC = {
    "9.1": ["GLIBCXX_3.4.26"],
    "9.3": ["GLIBCXX_3.4.28"],
    "11.1": ["GLIBCXX_3.4.29", "CXXABI_1.3.13"],
    "12.1": ["GLIBCXX_3.4.30"],
    "13.1": ["GLIBCXX_3.4.31", "CXXABI_1.3.14"],
    "13.2": ["GLIBCXX_3.4.32"],
    "14.1": ["GLIBCXX_3.4.33", "CXXABI_1.3.15"],
    "15.1": ["GLIBCXX_3.4.34"],
}


def explain(folder, version="GLIBCXX_3.4.99"):
    return old_libstdcxx(f"Error: {folder}/libstdc++.so.6: version `{version}' not found (by a.so)")


@pytest.mark.parametrize("gcc", FIRST_GCC)
def test_a_known_symbol_version_names_the_release_to_install(gcc):
    for version in FIRST_GCC[gcc]:
        fix = Words(f"`conda install -p '/my env' 'libstdcxx-ng>={gcc}'`")
        assert explain("/my env/bin/../lib", version) == (Words(f"/my env/lib ... {version}"), fix)


def test_an_unknown_symbol_version_asks_for_an_update():
    assert explain("/lib/my env/lib")[1] == Words("`conda update -p '/lib/my env' libstdcxx-ng`")


def test_the_systems_library_and_other_errors_are_not_blamed():
    for folder in ("/lib", "/usr/lib64", "/lib/x86_64-linux-gnu"):
        assert explain(folder) is None
    assert explain("/env/lib", "GLIBC_2.34") is None
