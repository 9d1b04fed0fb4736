from opbuild.diagnose.manylinux import Obstacles, untaggable


def test_a_library_without_obstacles_has_no_finding():
    assert untaggable(Obstacles("Scale.so", is_dependency=False), "2.41") == []


def test_a_new_symbol_is_named_with_its_library_and_the_newest_tag():
    (finding,) = untaggable(Obstacles("Scale.so", False, ["sqrtf@GLIBC_2.43"]), "2.41")
    assert "Scale.so needs sqrtf@GLIBC_2.43" in finding.message
    assert "glibc 2.41" in finding.message
    assert "dist.manylinux = false" in finding.fix


def test_only_a_dependency_can_be_left_out():
    (own,) = untaggable(Obstacles("Scale.so", False, isa_level="x86-64-v3"), "2.41")
    (carried,) = untaggable(Obstacles("libgomp.so.1", True, isa_level="x86-64-v2"), "2.41")
    assert "-Wl,-z,x86-64-v3" in own.fix
    assert "dist.external" not in own.fix
    assert '"libgomp.so.1" to dist.external' in carried.fix


def test_each_kind_of_obstacle_has_its_own_finding():
    obstacles = Obstacles("Scale.so", False, ["sqrtf@GLIBC_2.43"], "x86-64-v2", ["zcalloc"])
    symbol, note, private = (finding.message for finding in untaggable(obstacles, "2.41"))
    assert ("sqrtf" in symbol, "ISA note" in note, "zcalloc" in private) == (True, True, True)
