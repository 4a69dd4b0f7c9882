from collections import deque

import pynmea2

from keelsight.scene.contacts import Moment, Sighting, TrackLog, join_contacts
from keelsight.scene.nmea import Targets


def moment(number):
    return Moment(number, "a", number, number / 10, None)


def seen(track, north_m, score=0.9, label="tyre"):
    place = north_m / 110_574, 179.9999999999
    return Sighting(track, label, score, score, (0, 0, 1, 1), 5, 0, 0.3, 359.99, place)


def contacts(frames):
    log = TrackLog(min_frames=3, join_m=1)
    for number, sightings in enumerate(frames):
        log.update(moment(number), sightings, lambda each: str(each.score).encode())
    log.close()
    return join_contacts(log.contacts, 1)


def test_an_id_that_is_handed_to_another_object_gives_two_contacts():
    found = contacts([[seen(1, 0)]] * 3 + [[]] + [[seen(1, 4)]] * 3)
    assert [round(each.position[0] * 110_574, 2) for each in found] == [0, 4]


def test_a_second_pass_pools_class_position_and_thumbnail():
    (found,) = contacts([[seen(1, 0, 0.8, "can")]] * 3 + [[seen(2, 0.6, 0.6)]] * 6)
    assert (found.label, found.confidence, found.best[2], found.frames) == ("tyre", 0.8, b"0.8", 9)
    assert (round(found.position[0] * 110_574, 2), round(found.spread_m, 2)) == (0.4, 0.28)


def test_neighbours_stay_two_but_two_boxes_on_one_object_do_not():
    assert len(contacts([[seen(1, 0), seen(2, 0.5)]] * 3)) == 2
    assert len(contacts([[seen(1, 0), seen(2, 0.05, label="can")]] * 3)) == 1


def test_a_target_waits_for_a_free_number_and_angles_round_cleanly():
    targets, lines = Targets(deque([7])), []
    for number in range(50):
        sightings = [seen(1, 0, label="first"), seen(2, 9, label="second" * 9)]
        lines += targets.update(moment(number), sightings[number > 4 :])
    assert max(map(len, lines)) <= 82
    ttms = [pynmea2.parse(line, check=True) for line in lines[::2]]
    said = [(each.target_number, each.name[:5], each.status) for each in ttms[:3]]
    assert said == [(7, "first", "T"), (7, "first", "L"), (7, "secon", "T")]
    assert ttms[0].bearing == 0
    assert ",18000.0000,E," in lines[1]
